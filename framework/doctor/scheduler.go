package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/internal/textfmt"
	"github.com/substorm-dev/substorm/realis"
)

// The checks in this file ask the scheduler, and run no task.

// callTimeout bounds a request, with its retries.
const callTimeout = 10 * time.Second

const killMessage = "Substorm: the doctor's checks are over"

func (e *examination) key(name string) realis.JobKey {
	return realis.JobKey{Role: e.config.Aurora.Role, Environment: e.config.Aurora.Environment, Name: e.prefix + name}
}

// idleJob returns a job that ends at once, for requests that are not meant to launch it.
func (e *examination) idleJob(name string) realis.Job {
	job := translate.Fence(e.key(name))
	job.CronSchedule, job.CronCollision, job.Task.Tier = "", "", e.config.Aurora.Tier
	return job
}

func refusal(err error) *realis.SchedulerError {
	refused, _ := errors.AsType[*realis.SchedulerError](err)
	return refused
}

func (e *examination) tryScheduler(ctx context.Context) Check {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	leader, err := e.client.Leader(ctx)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fails("%v", err).missing("--tls-ca").advise("Give --tls-ca the authority that signed the scheduler's certificate.")
	}
	switch {
	case errors.Is(err, realis.ErrAuth) && refusal(err) == nil:
		return fails("%v", err).missing("credentials").advise("Nothing was sent, since this machine could not make the credentials.")
	case errors.Is(err, realis.ErrAuth):
		return works("it answers, and asks for credentials")
	case err != nil:
		return fails("%v", err).missing("--cluster").advise(
			"Check --cluster, and that this machine can reach the schedulers. One that asks for a client certificate needs --tls-cert and --tls-key.")
	}
	return works("the leader is %s", leader)
}

// tryCredentials makes writes that change nothing. Aurora checks permissions before anything else.
func (e *examination) tryCredentials(ctx context.Context) Check {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	job := e.idleJob("access")
	job.Task.Tier = e.prefix + "no-such-tier"
	method := "killTasks"
	_, err := e.client.KillJob(ctx, job.Key, killMessage)
	if err == nil {
		method = "createJob"
		if err = e.client.CreateJob(ctx, job); refusal(err) != nil && refusal(err).Code == realis.CodeInvalidRequest {
			err = nil
		}
	}
	switch refused := refusal(err); {
	case err == nil:
		return works("this user may create and kill jobs of the role %s", job.Key.Role)
	case refused != nil && refused.WantsKerberos:
		return fails("%v", err).missing("--kerberos-principal").advise(
			"Run kinit and give --kerberos-principal, or give --kerberos-keytab. This machine's clock must agree with the scheduler's.")
	case refused != nil && refused.HTTPStatus == http.StatusUnauthorized:
		return fails("%v", err).missing("--username").advise("Give --username, and its password in SUBSTORM_PASSWORD or --password-file.")
	case errors.Is(err, realis.ErrAuth):
		return fails("%v", err).missing(e.permission(method)).advise(
			"Choose another --role, or grant this user %s in the scheduler's security.ini.", e.permission("*"))
	}
	return fails("%v", err).advise("The scheduler, or a proxy before it, must take %s; see its log.", method)
}

func (e *examination) permission(method string) string {
	return fmt.Sprintf("thrift.AuroraSchedulerManager:%s:%s", method, e.config.Aurora.Role)
}

// checkJob has the scheduler validate a job, and launches nothing.
func (e *examination) checkJob(ctx context.Context, change func(*realis.TaskConfig)) (realis.TaskConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	job := e.idleJob("settings")
	change(&job.Task)
	return e.client.CheckJob(ctx, job)
}

func (e *examination) trySettings(ctx context.Context) Check {
	task, err := e.checkJob(ctx, func(*realis.TaskConfig) {})
	if err == nil {
		return works("the scheduler accepts the environment %s and the tier %s", e.config.Aurora.Environment, task.Tier)
	}
	switch check := fails("%v", err); {
	case refusal(err) == nil:
		return check
	case strings.Contains(err.Error(), "Job environment"):
		return check.missing("-allowed_job_environments").advise("Choose another --environment, or allow this one in the scheduler's -allowed_job_environments.")
	case strings.Contains(strings.ToLower(err.Error()), "tier"):
		return check.missing("-tier_config").advise("Choose a --tier that is in the scheduler's -tier_config.")
	default:
		return check
	}
}

// tryFence is not cut short with ctx, since a write that is abandoned may land after the removal.
func (e *examination) tryFence(ctx context.Context) Check {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	late := e.idleJob("fence")
	failed := func(method string, err error) Check {
		const risk = "Without a fence, a launch that lands late can start work twice."
		switch {
		case errors.Is(err, realis.ErrAuth):
			return fails("%v", err).missing(e.permission(method)).advise("Grant this user %s and %s. %s",
				e.permission("scheduleCronJob"), e.permission("descheduleCronJob"), risk)
		case errors.Is(err, realis.ErrOutcomeUnknown) && method == "scheduleCronJob":
			return fails("%v", err).advise("If the cron job %s appears later, deschedule it.", late.Key)
		}
		return fails("%v", err).advise("The scheduler must take %s. %s", method, risk)
	}
	// No fence is put up that could not be taken down.
	if err := e.client.DescheduleCron(ctx, late.Key); err != nil {
		return failed("descheduleCronJob", err)
	}
	if err := e.client.ScheduleCron(ctx, translate.Fence(late.Key)); err != nil {
		return failed("scheduleCronJob", err)
	}
	launchErr := e.client.CreateJob(ctx, late)
	switch err := e.client.DescheduleCron(ctx, late.Key); {
	case err != nil:
		return failed("descheduleCronJob", err)
	case launchErr == nil:
		return fails("the scheduler created a job that has the name of a cron job").advise("On this scheduler, a launch that lands late can start work twice.")
	case !errors.Is(launchErr, realis.ErrJobExists):
		return failed("createJob", launchErr)
	}
	return works("a cron job bars a late launch, and can be removed")
}

func (e *examination) readOffers(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	e.offers, err = e.client.Offers(ctx)
	return err
}

func (e *examination) tryGPUs(ctx context.Context) Check {
	offersErr := e.readOffers(ctx)
	switch _, err := e.checkJob(ctx, func(t *realis.TaskConfig) { t.Resources.GPU = 1 }); {
	case refusal(err) != nil:
		return fails("%v", err).missing("-allow_gpu_resource").advise("For resources.gpu, start the scheduler with -allow_gpu_resource=true.")
	case err != nil:
		return fails("%v", err)
	case offersErr != nil:
		return skipped("the scheduler allows GPUs, but its offers cannot be read: %v", offersErr)
	}
	gpus, agents := 0, 0
	for _, offer := range e.offers {
		if offer.Resources.GPU > 0 {
			gpus, agents = gpus+int(offer.Resources.GPU), agents+1
		}
	}
	if gpus == 0 {
		return skipped("the scheduler allows GPUs, but no agent offers a free one").advise(
			"A Mesos agent offers its GPUs with --isolation=filesystem/linux,cgroups/devices,gpu/nvidia.")
	}
	return works("the scheduler allows GPUs, and has %s free on %s", textfmt.Count(gpus, "GPU"), textfmt.Count(agents, "agent"))
}
