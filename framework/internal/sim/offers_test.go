package sim

import (
	"context"
	"slices"

	"github.com/substorm-dev/substorm/realis"
)

// The model counts CPU alone, in thousandths, and has plenty of all else. It places a task
// even if there is no room, so that the queues are all that keeps the cluster from overfilling.

const executorCPU = 250

func (r *run) cpuOf(role string) int64 {
	for i := range r.roles {
		if r.roles[i].Name == role {
			return int64(r.roles[i].Task.Resources.CPU * 1000)
		}
	}
	return 0
}

func (j *job) cpu() int64 {
	if j.run.w.services {
		return int64(j.task.Resources.CPU * 1000)
	}
	return j.run.cpuOf(j.TaskRole)
}

// free is what the scheduler has on offer.
func (s *scheduler) free() int64 {
	if s.w.now.Before(s.offersBackAt) {
		return 0
	}
	free := s.w.clusterCPU
	for _, j := range s.jobs {
		for _, t := range j.tasks {
			if t.active() && t.host != "" {
				free -= j.cpu() + executorCPU
			}
		}
	}
	return max(free, 0)
}

// mayDip hides the offers after a task has ended, as Aurora declines an agent's two offers to have them back as one.
func (s *scheduler) mayDip() {
	if w := s.w; w.byOffers() && w.now.Sub(s.offersBackAt) > 30*second && w.hit(offersDip) {
		s.offersBackAt = w.now.Add(w.rng.span(second, 6*second))
	}
}

func (c client) Offers(ctx context.Context) (offers []realis.Offer, err error) {
	w := c.w
	check := func() {
		if w.untroubled() && w.now.Sub(w.lastEntry) > second && !slices.ContainsFunc(w.runs, (*run).seeksRoom) {
			w.fail(quiet, "offers are asked for, and nothing waits")
		}
	}
	err = c.send(ctx, &request{method: "offers", check: check, apply: func(reply func(error)) {
		offers = c.scheduler.offers()
		reply(nil)
	}})
	if err != nil {
		return nil, err
	}
	return offers, nil
}
