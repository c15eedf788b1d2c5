package realis

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/substorm-dev/substorm/internal/textfile"
)

// TLS configures https. The zero value trusts the system's authorities.
type TLS struct {
	// CA is a PEM file of the authorities to trust in place of the system's, or
	// a directory, of which every file with a PEM certificate counts.
	CA string

	// CertFile and KeyFile are the client's certificate and its key, in PEM.
	CertFile, KeyFile string

	// InsecureSkipVerify accepts any server, so anyone on the path can read the credentials.
	InsecureSkipVerify bool

	// Base, if set, is the configuration that the fields above amend.
	Base *tls.Config `json:"-"`
}

func (t TLS) load() (*tls.Config, error) {
	config := &tls.Config{}
	if t.Base != nil {
		config = t.Base.Clone()
	}
	config.InsecureSkipVerify = config.InsecureSkipVerify || t.InsecureSkipVerify
	config.NextProtos = nil // the transport speaks HTTP/1 only
	if t.CA != "" {
		pool, err := loadAuthorities(t.CA)
		if err != nil {
			return nil, invalidf("certificate authorities: %w", err)
		}
		config.RootCAs = pool
	}
	if (t.CertFile == "") != (t.KeyFile == "") {
		return nil, invalidf("a client certificate needs both CertFile and KeyFile")
	}
	if t.CertFile != "" {
		cert, err := loadKeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, invalidf("client certificate %s: %w", t.CertFile, err)
		}
		config.Certificates = []tls.Certificate{cert}
	}
	return config, nil
}

func readPEM(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return []byte(text), nil
}

func loadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := readPEM(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

func loadAuthorities(path string) (*x509.CertPool, error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			file := filepath.Join(path, entry.Name())
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				files = append(files, file)
			}
		}
	}
	pool, found := x509.NewCertPool(), false
	var unread error // a directory may also hold keys that are not ours to read
	for _, file := range files {
		data, err := readPEM(file)
		if err != nil {
			unread = err
			continue
		}
		found = pool.AppendCertsFromPEM(data) || found
	}
	switch {
	case found:
		return pool, nil
	case unread != nil:
		return nil, unread
	}
	return nil, errors.New(path + " holds no PEM certificate")
}

// handshakeRefused reports whether one side turned down the other's TLS
// handshake. Then no request was read, and trying again will not help.
func handshakeRefused(err error) bool {
	var verification *tls.CertificateVerificationError
	var header tls.RecordHeaderError
	if errors.As(err, &verification) || errors.Is(err, http.ErrSchemeMismatch) {
		return true
	}
	if errors.As(err, &header) {
		return header.Conn != nil // set only for the first record of a connection
	}
	// In TLS 1.3 the server's verdict on our certificate comes after we have
	// written the request, as an alert whose type is not exported.
	var alert *net.OpError
	return errors.As(err, &alert) && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate")
}
