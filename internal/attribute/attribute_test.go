package attribute_test

import (
	"testing"

	"github.com/substorm-dev/substorm/internal/attribute"
)

func TestANumberIsSpeltAsJavaDoes(t *testing.T) {
	for value, want := range map[string]string{
		"1": "1.0", "1.0": "1.0", "0": "0.0", "007": "7.0", "2.10": "2.1", "-3": "-3.0", ".5": "0.5", "1e3": "1000.0", "0x1f": "31.0",
		"9999999": "9999999.0", "10000000": "1.0E7", "20240131": "2.0240131E7", "0.001": "0.001", "0.0001": "1.0E-4",
	} {
		if got, isNumber := attribute.Scalar(value); got != want || !isNumber {
			t.Errorf("%s is %s (%t), want %s", value, got, isNumber, want)
		}
	}
	for _, text := range []string{"", "rack-1", "10.0.0.1", "1_000", "1e999", "inf", "1a"} {
		if got, isNumber := attribute.Scalar(text); got != text || isNumber {
			t.Errorf("%q is taken for the number %s", text, got)
		}
	}
}
