package login

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSuspect(t *testing.T) {
	for _, address := range []string{
		"root:pw@db:3306/edu", "root:pw@db", "root:p/w@db/edu", "root:pw@tcp(db:3306)/edu", "root:pw@/edu", "root@tcp(db)/edu", "root@db:3306/edu",
		"mysql:/root:pw@db/edu", "mysql:root:pw@db/edu", "mysql//root:pw@db", "//root:pw@db", "://root:pw@db", "/root:pw@db/edu", "kafka:/broker/topic",
		" mysql://root:pw@db", "\ufeffmysql://root:pw@db", `"mysql://root:pw@db"`, "'mysql://root:pw@db'", "mysql：//root：pw@db", "root：pw@db",
		"/var/lib/mysql://root:pw@db", "-source=mysql://root:pw@db", ":pw@cache:6379", "root:p\nw@db",
		"db:3306/edu?user=root&password=pw", "Server=db;Uid=root;Pwd=pw", "host=db password=pw",
	} {
		assert.True(t, Suspect(address), address)
	}
	for _, path := range []string{
		"", "-", "state", "mysql", "mysql/state", "kafka.jsonl", "/var/lib/dimsink@1/state", "ann@example.com.jsonl", "dump-10:30.jsonl",
		"./10:30@home.jsonl", "/data/10:30/ann@home/rules.csv", `C:\Users\ann@corp\state`, "passwords.csv", ":memory:", "127.0.0.1:9464",
	} {
		assert.False(t, Suspect(path), path)
	}
}

func TestSpilt(t *testing.T) {
	for address, want := range map[string]bool{
		"redis://:123#w@cache": true, "redis://:p@ss?w@cache": true, "redis://:p@ss@cache/0": false, "redis://cache?client_name=a@b": false,
	} {
		assert.Equal(t, want, Spilt(address), address)
	}
}
