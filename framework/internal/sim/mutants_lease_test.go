package sim

// leaseMutants break the fencing of replicas.
var leaseMutants = []mutant{
	{
		"leases: a look goes by the store's answer alone", guarantee5, "store/session.go",
		"	if s.store.db.LeaseLeft(id) <= 0 && !s.store.closed.Load() {\n", "	if id == \"\" {\n",
	},
	{
		"leases: a leader that is cut off goes on leading", guarantee5, "engine/engine.go",
		"	e.checkLease()\n", "",
	},
	{
		"leases: a fence is sent without a look at the lease", guarantee5, "engine/act.go",
		"		if err := d.checkClaim(); err != nil {\n			return nil, err\n		}\n		template", "		template",
	},
	{
		"leases: a kill is sent without a look at the lease", guarantee5, "engine/act.go",
		"		if err := d.checkClaim(); err != nil {\n			return nil, err\n		}\n		e.Stats", "		e.Stats",
	},
	{
		"leases: any claim will do for a write", guarantee5, "store/session.go",
		"if t.holder(name).Session != s.ID() {", "if t.holder(name).Session == \"\" {",
	},
	{
		"leases: a read does not wait for a commit in doubt", counting, "store/tx.go",
		"s.doubts.raised.Add(1)", "_ = committing",
	},
	{
		"leases: a standby asks too seldom", takenOverInTime, "engine/leader.go",
		"	case l.serving:\n", "	case l.serving && e.Now().Second()%30 > 3:\n	case l.serving:\n",
	},
}
