//go:build unix && !race

package dashboard_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// tab is a page of Chromium, which is spoken to in the DevTools protocol over two pipes.
type tab struct {
	*testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	sent     int
	// errors are those on the console.
	errors []string
}

type fields = map[string]any

// openTab starts a browser that can reach only the loopback address. It and its children are killed when the test ends.
func openTab(t *testing.T) *tab {
	theirIn, commands, err := os.Pipe()
	must(0, err)
	replies, theirOut, err := os.Pipe()
	must(0, err)
	home := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, "chromium", "--headless", "--remote-debugging-pipe", "--disable-gpu", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-dev-shm-usage", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+home)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.Env, cmd.ExtraFiles = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}, []*os.File{theirIn, theirOut}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	must(0, cmd.Start())
	_, _ = theirIn.Close(), theirOut.Close()
	t.Cleanup(func() {
		cancel()
		_, _, _ = cmd.Wait(), commands.Close(), replies.Close()
	})
	b := &tab{T: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", fields{"url": "about:blank"})["targetId"]
	b.session = b.call("Target.attachToTarget", fields{"targetId": target, "flatten": true})["sessionId"].(string)
	b.call("Log.enable", nil)
	b.call("Runtime.enable", nil)
	return b
}

// call returns nil if the command is refused, as it is while one page gives way to the next.
func (b *tab) call(method string, params fields) fields {
	b.sent++
	command := struct {
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  fields `json:"params,omitempty"`
		Session string `json:"sessionId,omitempty"`
	}{b.sent, method, params, b.session}
	must(b.commands.Write(append(must(json.Marshal(command)), 0)))
	for {
		text, err := b.replies.ReadString(0)
		if err != nil {
			b.Fatalf("the browser has ended: %v", err)
		}
		var message struct {
			ID     int
			Method string
			Result fields
		}
		must(0, json.Unmarshal([]byte(text[:len(text)-1]), &message))
		if message.ID == b.sent {
			return message.Result
		}
		if message.Method == "Runtime.exceptionThrown" || strings.Contains(text, `"level":"error"`) {
			b.errors = append(b.errors, text)
		}
	}
}

func (b *tab) value(expression string) any {
	result, _ := b.call("Runtime.evaluate", fields{"expression": expression, "returnByValue": true})["result"].(fields)
	return result["value"]
}

func (b *tab) await(condition string) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); b.value(`document.readyState == "complete" && !!(`+condition+`)`) != true; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("%s never held, in %v\n%s", condition, b.value("document.body.innerText"), b.errors)
		}
	}
}

func (b *tab) sees(text string) {
	b.Helper()
	b.await(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

func (b *tab) open(address, text string) {
	b.Helper()
	b.call("Page.navigate", fields{"url": address})
	b.sees(text)
}

// press sends keys, each by its name.
func (b *tab) press(keys ...string) {
	for _, key := range keys {
		event := fields{"type": "keyDown", "key": key, "windowsVirtualKeyCode": map[string]int{"Tab": 9, "Enter": 13, "Escape": 27}[key]}
		if key == "Enter" {
			event["text"] = "\r"
		}
		b.call("Input.dispatchKeyEvent", event)
	}
}

func (b *tab) enter(text string) {
	b.call("Input.insertText", fields{"text": text})
	b.press("Enter")
}

// choose puts the focus on a link or a button, and presses Enter.
func (b *tab) choose(text string) {
	b.Helper()
	b.await(fmt.Sprintf(`([...document.querySelectorAll("a, button")].find(e => e.textContent == %q).focus(), true)`, text))
	b.press("Enter")
}
