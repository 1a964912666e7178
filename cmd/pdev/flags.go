package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/device"
)

// checkedFlag is a flag whose parser also checks its range, so that every bad value is a wrong call.
type checkedFlag struct {
	kind, text string
	parse      func(text string) error
}

func (f *checkedFlag) Type() string   { return f.kind }
func (f *checkedFlag) String() string { return f.text }
func (f *checkedFlag) Set(text string) error {
	f.text = text
	return f.parse(text)
}

// countFlag adds a flag for a whole number from lo to hi. Its default is *p, which may be 0 for "not given".
func countFlag(cmd *cobra.Command, p *int, name string, lo, hi int, usage string) {
	cmd.Flags().Var(&checkedFlag{"N", strconv.Itoa(*p), func(text string) (err error) {
		*p, err = strconv.Atoi(text)
		if err != nil || *p < lo || *p > hi {
			return fmt.Errorf("give a whole number from %d to %d", lo, hi)
		}
		return nil
	}}, name, usage)
	completeWith(cmd, name)
}

// manyTimes bounds counts that have no limit of their own, so that their products fit an int.
const manyTimes = math.MaxInt32

// numberFlag adds a flag for a finite number that is at least 0 and below limit.
func numberFlag(cmd *cobra.Command, p *float64, name string, limit float64, usage string) {
	cmd.Flags().Var(&checkedFlag{"F", fmt.Sprint(*p), func(text string) (err error) {
		*p, err = parseNumber(text, limit)
		return err
	}}, name, usage)
	completeWith(cmd, name)
}

// optionalNumberFlag is numberFlag for a number whose default is not 0. It leaves *p nil unless it is given.
func optionalNumberFlag(cmd *cobra.Command, p **float64, name, usage string) {
	cmd.Flags().Var(&checkedFlag{"F", "", func(text string) error {
		number, err := parseNumber(text, anyNumber)
		*p = &number
		return err
	}}, name, usage)
	completeWith(cmd, name)
}

func parseNumber(text string, limit float64) (float64, error) {
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err == nil && number >= 0 && number < limit:
		return number, nil
	case limit == anyNumber:
		return 0, fmt.Errorf("give a finite number, 0 or more")
	}
	return 0, fmt.Errorf("give a number that is at least 0 and below %v", limit)
}

const anyNumber = math.MaxFloat32

// choiceFlag adds a flag for one of a few words.
func choiceFlag(cmd *cobra.Command, p *string, name, usage string, choices ...string) {
	cmd.Flags().Var(&checkedFlag{strings.Join(choices, "|"), *p, func(text string) error {
		*p = text
		if !slices.Contains(choices, text) {
			return fmt.Errorf("choose one of %s", strings.Join(choices, " "))
		}
		return nil
	}}, name, usage)
	completeWith(cmd, name, choices...)
}

// pathFlag adds a flag for a path. An empty one, as from an unset shell variable, must not pass for "not given".
func pathFlag(cmd *cobra.Command, p *string, name, usage string) {
	cmd.Flags().Var(&checkedFlag{"PATH", "", func(text string) error {
		*p = text
		if text == "" {
			return fmt.Errorf("give a path")
		}
		return nil
	}}, name, usage)
}

// textFlag adds a flag for a text that the library checks. As for a path, an empty one is refused.
func textFlag(cmd *cobra.Command, p *string, name, form, usage string) {
	cmd.Flags().Var(&checkedFlag{form, "", func(text string) error {
		*p = text
		if text == "" {
			return fmt.Errorf("give %s", form)
		}
		return nil
	}}, name, usage)
}

// onlyOneFile makes a flag refuse a second file, since one would expect it to read both, as --data does.
func onlyOneFile(cmd *cobra.Command, name string) {
	flag, earlier := cmd.Flag(name).Value.(*checkedFlag), ""
	set := flag.parse
	flag.parse = func(text string) error {
		if _, err := os.Stat(earlier); err == nil && text != earlier {
			return errors.New("it takes one file, and has been given another before")
		}
		earlier = text
		return set(text)
	}
}

func devicesFlag(cmd *cobra.Command, p *int) {
	countFlag(cmd, p, "devices", 1, device.MaxDevices, "devices in this process (default: one for each usable core)")
}

// completeWith makes the shell offer these words for a flag, and no files.
func completeWith(cmd *cobra.Command, flag string, words ...string) {
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// arguments accepts exactly the named positional arguments.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s is missing: the form is %s", names[len(args)], cmd.UseLine())
		}
		if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q: the form is %s", args[len(names)], cmd.UseLine())
		}
		return nil
	}
}

// required refuses a call that leaves a flag out or empty.
func required(flag string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if cmd.Flag(flag).Value.String() == "" {
			return fmt.Errorf("--%s is missing or empty: the form is %s", flag, cmd.UseLine())
		}
		return nil
	}
}

func seedFlag(cmd *cobra.Command, p *uint64, usage string) {
	cmd.Flags().Var(&checkedFlag{"N", "0", func(text string) (err error) {
		if *p, err = strconv.ParseUint(text, 10, 64); err != nil {
			return fmt.Errorf("give a whole number from 0 to %d", uint64(math.MaxUint64))
		}
		return nil
	}}, "seed", usage)
	completeWith(cmd, "seed")
}

func decimalFlag(cmd *cobra.Command, p *string) {
	choiceFlag(cmd, p, "decimal", "the decimal mark of a table that leaves it in doubt", ".", ",")
}
