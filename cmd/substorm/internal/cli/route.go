package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/embedded"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

// route is the way to a remote cluster.
type route struct {
	config realis.Config
	// local is set once the cluster has turned out to be a 'substorm local'.
	local bool
	// leader is the URL of the scheduler that answered the greeting.
	leader string
	// withoutCron lists the Aurora roles in which the greeting was denied cron calls.
	withoutCron []string
}

func (a *app) routeTo(c cluster) (*route, error) {
	config := realis.Config{
		Entry: c.entry, ObserverPort: c.access.ObserverPort,
		TLS:    realis.TLS{CA: c.access.CA, CertFile: c.access.Cert, KeyFile: c.access.Key, InsecureSkipVerify: a.shared.insecure},
		Logger: a.logger(""),
	}
	if err := c.access.authenticate(&config); err != nil {
		return nil, err
	}
	if c.entry == nil {
		config.Cluster = cmp.Or(c.given, c.name)
	}
	if a.shared.proxy != "" {
		proxy, err := url.Parse(a.shared.proxy)
		if err != nil || proxy.Host == "" {
			return nil, usagef("--proxy must be a URL, such as http://proxy:3128") // It may hold a password.
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	return &route{config: config}, nil
}

func (a *app) newClient(config realis.Config) (*realis.Client, error) {
	client, err := realis.New(config)
	if err != nil {
		return nil, err
	}
	a.atExit(client.Close)
	return client, nil
}

// How long a command tries to reach a cluster before it has begun anything there.
const (
	greetingRetries = 2 * time.Second
	greetingTimeout = 6 * time.Second
)

// greet makes sure that a remote cluster answers, and takes the credentials for each of some identities.
// It also finds out whether that is a 'substorm local'.
func (r *route) greet(ctx context.Context, identities ...framework.Aurora) error {
	impatient := r.config
	impatient.RetryFor = greetingRetries
	client, err := realis.New(impatient)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	bounded, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()

	leader, err := client.Leader(bounded)
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("cannot reach the cluster %s: %w", client.Cluster(), err))
	}
	for i, as := range identities {
		if slices.Index(identities, as) < i {
			continue
		}
		if err := r.tryWriting(bounded, client, as); errors.Is(err, realis.ErrAuth) {
			return fmt.Errorf("the cluster %s does not let this user run jobs in the Aurora role %s; check --role, %s: %w",
				client.Cluster(), as.Role, r.credentialsHint(err), err)
		}
	}
	r.leader = leader
	if isLoopback(leader) {
		// Every reply has the name that the scheduler gives its cluster.
		reply, err := client.Raw().GetTierConfigs(bounded)
		if err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("cannot reach the cluster %s: %w", client.Cluster(), err))
		}
		r.local = reply.ServerInfo != nil && embedded.IsCluster(reply.ServerInfo.ClusterName)
	}
	return ctx.Err()
}

// credentialsHint says where the user sets the credentials that a cluster has refused.
func (r *route) credentialsHint(err error) string {
	switch refused, _ := errors.AsType[*realis.SchedulerError](err); {
	case r.config.Authorize != nil:
		return "and who the Kerberos ticket or keytab is for"
	case refused != nil && refused.WantsKerberos:
		return "and give --kerberos-principal or --kerberos-keytab, or auth_mechanism KERBEROS in clusters.json"
	}
	return "--username, and SUBSTORM_PASSWORD or --password-file"
}

func unusedKey(as framework.Aurora) realis.JobKey {
	return realis.JobKey{Role: as.Role, Environment: as.Environment, Name: "substorm-access-" + uuid.NewString()}
}

// tryWriting makes writes that change nothing. Aurora checks credentials only on writes.
func (r *route) tryWriting(ctx context.Context, client *realis.Client, as framework.Aurora) error {
	key := unusedKey(as)
	// Aurora checks the permission first, and then refuses the job for its tier.
	scheduleErr := client.ScheduleCron(ctx, realis.Job{Key: key, Instances: 1, CronSchedule: "0 0 29 2 *", Task: realis.TaskConfig{
		Tier: key.Name, Resources: realis.Resources{CPU: 0.01, RAMMB: 16, DiskMB: 16}, Executor: realis.Executor{Name: thermos.ExecutorName, Data: "{}"},
	}})
	err := client.DescheduleCron(ctx, key)
	if errors.Is(scheduleErr, realis.ErrAuth) || errors.Is(err, realis.ErrAuth) {
		r.withoutCron = append(r.withoutCron, as.Role)
	}
	if refused, ok := errors.AsType[*realis.SchedulerError](err); ok && refused.HTTPStatus != http.StatusUnauthorized {
		// The controller can do without cron calls, but not without kills.
		_, err = client.KillInstances(ctx, key, []int{0}, "Substorm: checking access")
	}
	return err
}

func isLoopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && ip.IsLoopback()
}

// reach returns the route to a remote cluster that has answered.
func (a *app) reach(ctx context.Context, c cluster, identities ...framework.Aurora) (*route, error) {
	r, err := a.routeTo(c)
	if err != nil {
		return nil, err
	}
	return r, r.greet(ctx, identities...)
}

// connectRemote connects the state to the cluster at the end of a route.
func (a *app) connectRemote(st *state, r *route) error {
	client, err := a.newClient(r.config)
	if err != nil {
		return err
	}
	err = a.connect(st, a.shared.withRuntime(framework.Config{Client: client, SharedRoot: r.sharedRoot(), Logger: r.config.Logger}))
	if err == nil {
		st.route = r
	}
	return err
}

// sharedRoot returns a directory that all agents have, or "". Those of a 'substorm local'
// are this machine, but its user may have no access to the state directory.
func (r *route) sharedRoot() string {
	if temporary := os.TempDir(); r.local && filepath.IsAbs(temporary) {
		return temporary
	}
	return ""
}
