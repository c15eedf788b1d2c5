package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"

	"github.com/substorm-dev/substorm/internal/textfile"
)

// A profile is what krb5.conf says: the values of each name, in order. Of a name that takes one value, the first counts.
//
// gokrb5's own parser does not serve. It skips the included files and default_ccache_name, refuses
// Red Hat's "dns_canonicalize_hostname = fallback", and panics on a block within a realm.
type profile map[relation][]string

// A relation is a name's place in a profile. Its block has the names of the braces around it, with spaces between.
type relation struct{ section, block, name string }

const (
	systemProfile   = "/etc/krb5.conf"
	maxIncludeDepth = 8
)

func loadProfile(paths string) (profile, error) {
	paths = cmp.Or(paths, os.Getenv("KRB5_CONFIG"), systemProfile)
	// As with MIT's library, only some of a list need exist. With no configuration at all, DNS can name the KDCs.
	files := slices.DeleteFunc(filepath.SplitList(paths), func(path string) bool {
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	})
	if len(files) == 0 && paths != systemProfile {
		return nil, fmt.Errorf("the Kerberos configuration %s does not exist", paths)
	}
	p := profile{}
	for _, file := range files {
		if err := p.include(file, 0); err != nil {
			return nil, fmt.Errorf("reading the Kerberos configuration: %w", err)
		}
	}
	return p, nil
}

// includedName matches the files of a directory that count, which leaves out editors' backups.
var includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

// include reads a file, or those of a directory.
func (p profile) include(path string, depth int) error {
	if depth > maxIncludeDepth {
		return fmt.Errorf("%s is included more than %d levels deep", path, maxIncludeDepth)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return p.parse(path, depth)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err == nil && includedName.MatchString(entry.Name()) && !entry.IsDir() {
			err = p.parse(filepath.Join(path, entry.Name()), depth)
		}
	}
	return err
}

var includeLine = regexp.MustCompile(`^include(?:dir)?\s+([^=\s].*)`)

func (p profile) parse(path string, depth int) error {
	content, err := readFile(path)
	if err != nil {
		return err
	}
	text, err := textfile.Decode(content)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var section string
	var blocks []string
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		name, value, isRelation := strings.Cut(line, "=")
		name, value = strings.TrimRight(name, " \t*"), strings.TrimSpace(value)
		switch included := includeLine.FindStringSubmatch(line); {
		case included != nil:
			if err := p.include(included[1], depth+1); err != nil {
				return err
			}
		case strings.HasPrefix(line, "[") && strings.Contains(line, "]"):
			section, blocks = line[1:strings.Index(line, "]")], nil
		case line == "" || line == "{" || line[0] == '#' || line[0] == ';' || section == "":
		case line[0] == '}' && len(blocks) > 0:
			blocks = blocks[:len(blocks)-1]
		case !isRelation:
			return fmt.Errorf("%s: line %d is not NAME = VALUE", path, i+1)
		case value == "" || value[0] == '{': // the brace may be on the next line
			blocks = append(blocks, name)
		default:
			at := relation{section, strings.Join(blocks, " "), name}
			p[at] = append(p[at], strings.Trim(value, `"`))
		}
	}
	return nil
}

// value returns a setting of [libdefaults], or "".
func (p profile) value(name string) string { return cmp.Or(p[relation{"libdefaults", "", name}]...) }

// isOn reads a switch that is on by default. The value "fallback" tries a name as it is given first, so it counts as off.
func (p profile) isOn(name string) bool {
	return !slices.Contains([]string{"n", "no", "false", "nil", "0", "off", "fallback"}, strings.ToLower(p.value(name)))
}

var encryptionTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

// settings returns a new configuration each time, because gokrb5 shuffles its lists of KDCs in place.
func (p profile) settings() *config.Config {
	c := config.New()
	c.LibDefaults.DNSLookupKDC = p.isOn("dns_lookup_kdc")
	c.LibDefaults.DefaultTGSEnctypeIDs = encryptionTypes
	if limit, err := strconv.Atoi(p.value("udp_preference_limit")); err == nil {
		c.LibDefaults.UDPPreferenceLimit = max(limit, 1) // gokrb5 takes 1 for "only TCP"
	}
	for at, values := range p {
		switch {
		case at.section == "domain_realm":
			c.DomainRealm[strings.ToLower(at.name)] = values[0]
		case at.section == "realms" && at.name == "kdc" && !strings.Contains(at.block, " "):
			realm := config.Realm{Realm: at.block}
			for _, kdc := range values {
				realm.KDC = append(realm.KDC, withPort(kdc))
			}
			c.Realms = append(c.Realms, realm)
		}
	}
	return c
}

func withPort(kdc string) string {
	if _, _, err := net.SplitHostPort(kdc); err == nil {
		return kdc
	}
	return net.JoinHostPort(strings.Trim(kdc, "[]"), "88")
}
