package cli

import (
	"math/rand/v2"

	"github.com/spf13/cobra"
)

// seeder is the --seed flag.
type seeder struct {
	cmd  *cobra.Command
	seed uint64
}

func (s *seeder) addFlags(cmd *cobra.Command) {
	s.cmd = cmd
	cmd.Flags().Uint64Var(&s.seed, "seed", 0, "repeat the random choices of an earlier run (default random)")
}

func (s *seeder) random(out *output) *rand.Rand {
	if !s.cmd.Flags().Changed("seed") {
		s.seed = rand.Uint64N(1e9)
		out.hint("To repeat this run, add: --seed %d", s.seed)
	}
	return rand.New(rand.NewPCG(s.seed, 0))
}

func freshRandom() *rand.Rand { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }
