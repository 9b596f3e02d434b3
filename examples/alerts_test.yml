# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'caddy_bonafide_problem{kind="destination_failing",endpoint="default",destination="app"}', values: "1x20 stale" }
      - { series: 'caddy_bonafide_problem{kind="deliveries_failed",endpoint="brief",destination="site"}', values: "1x5 stale" }
      - { series: caddy_bonafide_store_up, values: "1x20 stale" }
    alert_rule_test:
      - { alertname: WebhookProblem, eval_time: 5m, exp_alerts: [] }
      - alertname: WebhookProblem
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, kind: destination_failing, endpoint: default, destination: app }
            exp_annotations: { summary: "destination_failing default/app. For the cause and the remedy, run caddy bonafide status." }
      - { alertname: WebhookGatewayAbsent, eval_time: 10m, exp_alerts: [] }
      - alertname: WebhookGatewayAbsent
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The webhook gateway is not running, or is not being scraped." }
