package hbasestore

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/dimflow/dimflow/internal/store/hbase"
)

// url.Parse takes no list of hosts. No error quotes the address, which may hold a password by mistake.
var (
	addressForm   = regexp.MustCompile(`^(?i:hbase)://([^/?#@]*)(?:/([^?#@]*))?(?:\?([^#]*))?$`)
	namespaceForm = regexp.MustCompile(`^\w{1,200}$`)
)

func parseAddress(address string) (config hbase.Config, namespace string, err error) {
	parts := addressForm.FindStringSubmatch(address)
	if parts == nil {
		return config, "", errors.New("the address must be hbase://zk1:2181,zk2:2181/namespace, with no user or password before the hosts")
	}
	if config.Quorum, err = hbase.ParseQuorum(parts[1]); err != nil {
		return config, "", err
	}
	if namespace = cmp.Or(strings.TrimSuffix(parts[2], "/"), "default"); !namespaceForm.MatchString(namespace) {
		return config, "", errors.New("the namespace may have only letters, digits and _")
	} else if namespace == "hbase" {
		return config, "", errors.New("the namespace hbase is HBase's own: name another, and give ZooKeeper's node as ?znode=/hbase")
	}
	parameters, err := url.ParseQuery(parts[3])
	config.Root, config.User = parameters.Get("znode"), parameters.Get("user")
	parameters.Del("znode")
	parameters.Del("user")
	if err != nil || len(parameters) > 0 {
		return config, "", errors.New("the address takes only the parameters znode and user")
	}
	if config.Root != "" && config.Root[0] != '/' {
		return config, "", errors.New("znode must start with /, as in znode=/hbase-unsecure")
	}
	return config, namespace, nil
}
