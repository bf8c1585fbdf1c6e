# shellcheck shell=bash
# One Kafka node, which is broker and controller. Sourced by ./servers.
# kafka2 and kafka3 are more brokers of its cluster, on the eighth and ninth ports.
# KAFKA_PROPERTIES has more settings, as "name=value name=value".

up_kafka() { kafka_node kafka 1 broker,controller "$kafka_port,CONTROLLER://127.0.0.1:$raft_port"; }
up_kafka2() { kafka_node kafka2 2 broker $((base + 7)); }
up_kafka3() { kafka_node kafka3 3 broker $((base + 8)); }

kafka_node() { # NAME ID ROLES PORT[,LISTENER]
  maven_install kafka
  cat >"$data/$1.properties" <<EOF
process.roles=$3
node.id=$2
controller.quorum.voters=1@127.0.0.1:$raft_port
listeners=PLAINTEXT://127.0.0.1:$4
controller.listener.names=CONTROLLER
log.dirs=$data/$1
num.partitions=4
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.dedupe.buffer.size=8388608
$(tr ' ' '\n' <<<"${KAFKA_PROPERTIES:-}")
EOF
  local java=(java -Xmx1g -XX:+UseSerialGC -cp "$cache/kafka/lib/*") cluster
  cluster=$(printf 'dimflow-%08d' "$base" | base64 | tr -d =) # 16 bytes, and others for each set
  [[ -d $data/$1 ]] || "${java[@]}" kafka.tools.StorageTool format -t "$cluster" -c "$data/$1.properties" >"$data/$1.log" 2>&1
  launch "$1" 'Kafka Server started' "${java[@]}" kafka.Kafka "$data/$1.properties"
}
