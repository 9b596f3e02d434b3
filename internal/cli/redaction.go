package cli

import (
	"net/url"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
)

// redaction is the flags that take personal data out of events.
type redaction struct {
	on   bool
	keep []string
}

func (r *redaction) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&r.on, "redact", false, "replace personal data with stand-ins of the same type")
	cmd.Flags().StringArrayVar(&r.keep, "keep", nil, "with --redact, leave the field at this `path` as it is; repeatable")
	needs(cmd, "keep", "redact")
}

// recordsForm asks for a selection's records. The gateway redacts them, so personal data never leaves it.
func (r *redaction) recordsForm(selection search.Selection) url.Values {
	form := selection.Values()
	form.Set("bodies", "true")
	if r.on {
		form.Set("redact", "true")
		form["keep"] = r.keep
	}
	return form
}

// apply redacts records that come from no gateway.
func (r *redaction) apply(source export.Source) (export.Source, error) {
	if !r.on {
		return source, nil
	}
	keep, err := export.ParseKept(r.keep)
	return export.Redacted(source, keep), err
}
