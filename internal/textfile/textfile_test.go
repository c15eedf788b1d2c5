package textfile

import "testing"

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"":                   "",
		"\ufeffa\r\nb\rc\n":  "a\nb\nc\n",
		"\ufeffa\r\n\ufeffb": "a\nb",
		"caf\xe9 \t":         "caf\xe9 \t",
	} {
		if got, err := Decode([]byte(data)); got != want || err != nil {
			t.Errorf("Decode(%q) = %q, %v; want %q", data, got, err, want)
		}
	}
	for _, data := range []string{"\xff\xfea\x00", "\xfe\xff\x00a"} {
		if _, err := Decode([]byte(data)); err == nil {
			t.Errorf("the UTF-16 %q is accepted", data)
		}
	}
}
