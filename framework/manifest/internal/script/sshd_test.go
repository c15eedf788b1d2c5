package script

import "testing"

func TestReplaceSSHD(t *testing.T) {
	for text, want := range map[string]string{
		"pip install x && /usr/sbin/sshd -De":                               "pip install x && SERVE",
		"mkdir -p /run/sshd\nexec sudo /usr/sbin/sshd -e -D -p 2222 # sshd": "true\nexec SERVE # sshd",
		"service ssh start && sleep infinity":                               "{ SERVE & } && sleep infinity",
		"/etc/init.d/ssh restart; sshd -t; tail -f log":                     "{ SERVE & }; true; tail -f log",
		"sshd -p $(cat port) 2>/var/log/sshd.log; wait":                     "{ SERVE & } 2>/dev/null; wait",
		"ssh-keygen -A; ssh-keygen -f mine; sshd -D & wait":                 "true; ssh-keygen -f mine; SERVE & wait",
		"mkdir /run/sshd /data; cp /etc/ssh/x /data; sshd -D":               "mkdir /run/sshd /data; cp /etc/ssh/x /data; SERVE",

		`sed -i 's/a/b/' /etc/ssh/sshd_config; echo x >> "/etc/ssh/sshd_config"; echo y | tee /etc/ssh/z; sshd -D`: "true; echo x >> /dev/null; echo y | cat; SERVE",

		"echo sshd":           "",
		"./start-sshd.sh":     "",
		"sh -c 'sshd -D'":     "",
		"sshd -D; if nothing": "",
	} {
		if got, found := ReplaceSSHD(text, "SERVE"); found != (want != "") || found && got != want {
			t.Errorf("%q gives %q, %v; want %q", text, got, found, want)
		}
	}
}
