# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'caddy_bonafide_oldest_waiting_seconds{endpoint="default",destination="app"}', values: "0+60x40" }
      - { series: 'caddy_bonafide_destination_paused{endpoint="default",destination="app"}', values: "0x40" }
      - { series: 'caddy_bonafide_oldest_waiting_seconds{endpoint="default",destination="held"}', values: "0+60x40" }
      - { series: 'caddy_bonafide_destination_paused{endpoint="default",destination="held"}', values: "1x40" }
      - { series: 'caddy_bonafide_requests_total{endpoint="default",outcome="bad_signature"}', values: "0+1x40" }
      - { series: 'caddy_bonafide_secret_matches_total{endpoint="default",fingerprint="a"}', values: "0+1x40" }
      - { series: 'caddy_bonafide_requests_total{endpoint="wrong",outcome="bad_signature"}', values: "0+1x40" }
    alert_rule_test:
      - { alertname: WebhookBacklogOld, eval_time: 10m, exp_alerts: [] }
      - alertname: WebhookBacklogOld
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, endpoint: default, destination: app }
            exp_annotations: { summary: An event has waited over 15 minutes for default/app. }
      - alertname: WebhookNothingVerifies
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, endpoint: wrong }
            exp_annotations: { summary: Signed requests reach wrong and none verifies. Check its secret and the clock. }
