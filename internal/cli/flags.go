package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// This file keeps a command from dropping a flag that it was given.

// Annotations of a flag, each a list of other flags' names.
const (
	needsAnnotation    = "bonafide_needs"
	excludesAnnotation = "bonafide_excludes"
)

// needs says that a flag has no effect without at least one of others.
func needs(cmd *cobra.Command, flag string, others ...string) {
	annotate(cmd, flag, needsAnnotation, others)
}

// excludes says that others have no effect beside a flag.
func excludes(cmd *cobra.Command, flag string, others ...string) {
	annotate(cmd, flag, excludesAnnotation, others)
}

func annotate(cmd *cobra.Command, flag, annotation string, others []string) {
	all := slices.Concat(cmd.Flags().Lookup(flag).Annotations[annotation], others)
	_ = cmd.Flags().SetAnnotation(flag, annotation, all) // the flag exists
}

// singleValue notices a second value for a flag that would keep only its last.
// It does not fail in Set, since pflag would print the value, which may be a password.
type singleValue struct {
	pflag.Value
	given []string
}

func (v *singleValue) Set(text string) error {
	if !slices.Contains(v.given, text) {
		v.given = append(v.given, text)
	}
	return v.Value.Set(text)
}

// wrapFlags has each flag under cmd read its value as it is typed, and makes a [singleValue] of each that does not collect its values.
func wrapFlags(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		readAsTyped(flag)
		switch flag.Value.(type) {
		case pflag.SliceValue, selectorFlag:
		default:
			flag.Value = &singleValue{Value: flag.Value}
		}
		if flag.DefValue == "0s" {
			flag.DefValue = "0" // which help leaves out, whatever the value's type
		}
	})
	for _, sub := range cmd.Commands() {
		wrapFlags(sub)
	}
}

// checkFlags refuses the first flag that is blank, repeated, or without effect.
func checkFlags(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if err == nil {
			err = checkFlag(flags, flag)
		}
	})
	return err
}

func checkFlag(flags *pflag.FlagSet, flag *pflag.Flag) error {
	if isBlank(flag) {
		return fmt.Errorf("--%s is empty; is a shell variable unset?", flag.Name)
	}
	if single, ok := flag.Value.(*singleValue); ok && len(single.given) > 1 {
		return fmt.Errorf("--%s is given twice, and takes one value; run the command once for each", flag.Name)
	}
	inUse := func(name string) bool {
		other := flags.Lookup(name)
		return other.Changed && (other.Value.Type() != "bool" || other.Value.String() == "true")
	}
	if !inUse(flag.Name) {
		return nil
	}
	if needed := flag.Annotations[needsAnnotation]; len(needed) > 0 && !slices.ContainsFunc(needed, inUse) {
		return fmt.Errorf("--%s needs --%s, and has no effect without", flag.Name, strings.Join(needed, " or --"))
	}
	for _, other := range flag.Annotations[excludesAnnotation] {
		if inUse(other) {
			return fmt.Errorf("--%s has no effect with --%s; leave out one of them", other, flag.Name)
		}
	}
	return nil
}

// isBlank keeps an unset shell variable from turning a command on another store, or on more events.
func isBlank(flag *pflag.Flag) bool {
	if flag.Name == "description" || flag.Name == "events" { // which a blank clears
		return false
	}
	blank := func(text string) bool { return strings.TrimSpace(text) == "" }
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		return slices.ContainsFunc(list.GetSlice(), blank)
	}
	return blank(flag.Value.String())
}
