package recipe

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/optim"
)

// Optimizers returns the names that [Config.Optimizer] may have. The first is the default.
func Optimizers() []string {
	return []string{"adam", "adamw", "sgd", "rmsprop", "adagrad", "lazy-adam"}
}

func (c *Config) rate() float64 {
	switch {
	case c.Rate != nil:
		return *c.Rate
	case c.Optimizer == "adagrad": // its steps shrink, so it starts higher
		return 0.01
	}
	return 0.001
}

func (c *Config) weightDecay() float64 {
	switch {
	case c.WeightDecay != nil:
		return *c.WeightDecay
	case c.Optimizer == "adamw": // as in PyTorch
		return 0.01
	}
	return 0
}

func (c *Config) algorithm() optim.Algorithm {
	rate, decay := c.rate(), c.weightDecay()
	switch c.Optimizer {
	case "adamw":
		return optim.AdamW{Rate: rate, WeightDecay: decay}
	case "sgd":
		return optim.SGD{Rate: rate, Momentum: c.Momentum, Nesterov: c.Nesterov, WeightDecay: decay}
	case "rmsprop":
		return optim.RMSprop{Rate: rate, Momentum: c.Momentum, WeightDecay: decay}
	case "adagrad":
		return optim.Adagrad{Rate: rate, WeightDecay: decay}
	case "lazy-adam":
		return optim.LazyAdam{Rate: rate}
	}
	return optim.Adam{Rate: rate, WeightDecay: decay}
}

func (c *Config) checkOptimizer() error {
	_, err := optim.New(eager.NewContext(), c.algorithm(), nil)
	return err
}

func (c *Config) rateSchedule() optim.Schedule {
	if c.rate() == 0 { // an optimizer would take a rate of 0 for its default
		return optim.ScheduleFunc(func(int, int) float64 { return 0 })
	}
	var schedule optim.Schedule
	switch c.Schedule {
	case "cosine":
		schedule = optim.Cosine{}
	case "linear":
		schedule = optim.Linear{}
	case "step":
		schedule = optim.StepDecay{Every: c.DecayEvery}
	}
	if c.Warmup > 0 {
		return optim.Warmup{Steps: c.Warmup, Then: schedule}
	}
	return schedule
}
