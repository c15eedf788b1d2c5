package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/queue"
)

// The controller that serves a cluster publishes its queues here, for every other process to read. Places in
// line are not kept in each Framework's status, because one admission would then rewrite all that wait behind it.

// Queues is the published state of one cluster's queues.
type Queues struct {
	Cluster string
	Root    queue.Status
}

// waitRowCount is how many QueueWaitRows share the waiting work of a cluster, so that finding one decodes few.
const waitRowCount = 64

func waitKey(cluster, workID string) rows.Key {
	return rows.Key{Section: QueueWaitRows, Name: cluster, Index: int64(crc32.ChecksumIEEE([]byte(workID)) % waitRowCount)}
}

// PublishQueues replaces what is published of a cluster's queues, and with a nil config takes it down.
// It writes only the rows that have changed. The Session must hold the cluster's ServeClaim.
func (s *Session) PublishQueues(ctx context.Context, cluster string, config *queue.Config, root queue.Status) error {
	wanted, err := QueueRows(cluster, config, root)
	if err != nil {
		return err
	}
	return s.store.write(ctx, rows.SurvivesPowerLoss, func(t *tx) error {
		stored := map[rows.Key][]byte{}
		for _, section := range []rows.Section{QueueConfigRows, QueueTreeRows, QueueWaitRows} {
			t.Scan(rows.Named(0, section, cluster), func(row rows.Row) { stored[row.Key] = slices.Clone(row.Data) })
		}
		for _, row := range wanted {
			if !bytes.Equal(stored[row.Key], row.Data) {
				t.Put(row)
			}
			delete(stored, row.Key)
		}
		for key := range stored {
			t.Delete(rows.One(key))
		}
		return s.check(t, ServeClaim(cluster))
	})
}

// QueueRows returns the rows that publish a cluster's queues, or none for a nil config.
func QueueRows(cluster string, config *queue.Config, root queue.Status) (list []rows.Row, err error) {
	if config == nil {
		return nil, nil
	}
	waits := map[rows.Key][]queue.Wait{}
	var withoutLines func(queue.Status) queue.Status
	withoutLines = func(q queue.Status) queue.Status {
		for _, wait := range q.Line {
			key := waitKey(cluster, wait.ID)
			waits[key] = append(waits[key], wait)
		}
		q.Line, q.Queues = nil, slices.Clone(q.Queues)
		for i := range q.Queues {
			q.Queues[i] = withoutLines(q.Queues[i])
		}
		return q
	}
	add := func(key rows.Key, value any) {
		data, failure := json.Marshal(value)
		list, err = append(list, rows.Row{Key: key, Data: data}), cmp.Or(err, failure)
	}
	add(rows.Key{Section: QueueConfigRows, Name: cluster}, config)
	add(rows.Key{Section: QueueTreeRows, Name: cluster}, withoutLines(root))
	for key, line := range waits {
		add(key, line)
	}
	return list, err
}

func damagedQueues(cluster string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: the queues of %s are damaged: %w", ErrUnavailable, cluster, err)
}

// decodedConfig is one of the QueueConfigRows, with what it decodes to.
type decodedConfig struct {
	data   []byte
	config *queue.Config
}

// QueueConfigs returns the configuration of each cluster that has queues. Nearly every request needs them to judge its caller,
// so each is decoded only when its row has changed. Callers therefore share the configurations, and must not change them.
// If own is not nil, it stands for the configuration of ownCluster, whose row is then not read.
func (s *Store) QueueConfigs(ctx context.Context, ownCluster string, own *queue.Config) (map[string]*queue.Config, error) {
	return read(ctx, s, func(t *tx) (configs map[string]*queue.Config, err error) {
		known, _ := s.queueConfigs.Load().(map[string]decodedConfig)
		configs, found := map[string]*queue.Config{}, map[string]decodedConfig{}
		take := func(row rows.Row) {
			c, isKnown := known[row.Name]
			if !isKnown || !bytes.Equal(c.data, row.Data) {
				c = decodedConfig{slices.Clone(row.Data), new(queue.Config)}
				err = cmp.Or(err, damagedQueues(row.Name, decode(t, row, c.config)))
			}
			configs[row.Name], found[row.Name] = c.config, c
		}
		rest := rows.All(0, QueueConfigRows)
		if own != nil {
			configs[ownCluster] = own
			t.Scan(rows.Span{First: rest.First, Last: rows.Key{Section: QueueConfigRows, Name: ownCluster, Ordinal: -1}}, take)
			rest.First.Name, rest.First.Index = ownCluster, 1
		}
		t.Scan(rest, take)
		if err == nil {
			s.queueConfigs.Store(found)
		}
		return configs, err
	})
}

// Queues returns the queues of each cluster that has some, with their waiting work, ordered by cluster.
func (s *Store) Queues(ctx context.Context) ([]Queues, error) {
	return read(ctx, s, func(t *tx) (all []Queues, _ error) {
		for _, key := range t.keys(rows.All(0, QueueTreeRows)) {
			found := Queues{Cluster: key.Name}
			waits, err := list[[]queue.Wait](t, rows.Named(0, QueueWaitRows, key.Name))
			if err := cmp.Or(err, need(t, key, &found.Root)); err != nil {
				return nil, damagedQueues(key.Name, err)
			}
			lines := map[string][]queue.Wait{}
			for _, wait := range slices.Concat(waits...) {
				lines[wait.Queue] = append(lines[wait.Queue], wait)
			}
			restoreLines(&found.Root, lines)
			all = append(all, found)
		}
		return all, nil
	})
}

func restoreLines(q *queue.Status, lines map[string][]queue.Wait) {
	q.Line = lines[q.Path]
	slices.SortFunc(q.Line, func(a, b queue.Wait) int { return cmp.Compare(a.Position, b.Position) })
	for i := range q.Queues {
		restoreLines(&q.Queues[i], lines)
	}
}

// Waits returns where some of a cluster's work stands in its queue, by ID. It may have other work too.
func (s *Store) Waits(ctx context.Context, cluster string, workIDs []string) (map[string]queue.Wait, error) {
	return read(ctx, s, func(t *tx) (map[string]queue.Wait, error) {
		found, seen := map[string]queue.Wait{}, map[rows.Key]bool{}
		for _, id := range workIDs {
			key := waitKey(cluster, id)
			if seen[key] {
				continue
			}
			seen[key] = true
			var line []queue.Wait
			if _, err := get(t, key, &line); err != nil {
				return nil, damagedQueues(cluster, err)
			}
			for _, wait := range line {
				found[wait.ID] = wait
			}
		}
		return found, nil
	})
}
