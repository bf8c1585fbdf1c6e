# shellcheck shell=bash
# HBase with ZooKeeper, and Phoenix Query Server. Sourced by ./servers.
#
# PHOENIX_VERSION is 5.2.0, or 5.0.0, which runs on HBase 2.0.0 and conda-forge's Java 8.

install_phoenix() { # Sets phoenix_home and phoenix_java.
  local name=phoenix javac=javac
  case ${PHOENIX_VERSION:-5.2.0} in
  5.2.0)
    phoenix_java=(java
      --add-opens=java.base/{java.nio,sun.nio.ch,java.lang,java.lang.reflect,java.util,java.util.concurrent,jdk.internal.ref}=ALL-UNNAMED
      --add-exports=java.base/{jdk.internal.misc,sun.net.dns,sun.net.util}=ALL-UNNAMED)
    ;;
  5.0.0)
    conda_install "$cache/java-8" openjdk=8
    name=phoenix-5.0.0 javac=$cache/java-8/bin/javac phoenix_java=("$cache/java-8/bin/java")
    HBASE_PROPERTIES="hbase.regionserver.hostname=127.0.0.1 ${HBASE_PROPERTIES:-}"
    ;;
  *) echo "PHOENIX_VERSION must be 5.2.0 or 5.0.0." >&2 && exit 2 ;;
  esac
  phoenix_home=$cache/$name
  maven_install "$name"
  [[ $phoenix_home/classes/Launcher.class -nt $here/phoenix/Launcher.java ]] && return
  [[ -e $phoenix_home/queryserver.jar ]] || mv "$phoenix_home"/lib/phoenix-queryserver-*.jar "$phoenix_home/queryserver.jar"
  mkdir -p "$phoenix_home/classes/META-INF/services"
  echo Launcher >"$phoenix_home/classes/META-INF/services/org.apache.phoenix.queryserver.server.ServerCustomizersFactory"
  "$javac" -proc:none -cp "$phoenix_home/lib/*:$phoenix_home/queryserver.jar" -d "$phoenix_home/classes" "$here/phoenix/Launcher.java"
}

# Phoenix loads its own configuration, so the settings must be a file on the class path.
launch_phoenix() { # NAME HEAP
  install_phoenix
  mkdir -p "$data/$1-conf"
  {
    echo '<configuration>'
    # shellcheck disable=SC2086
    for p in hbase.tmp.dir="$data/hbase" hbase.rootdir="file://$data/hbase/root" \
      hbase.unsafe.stream.capability.enforce=false hbase.wal.provider=filesystem \
      hbase.zookeeper.quorum=127.0.0.1 hbase.zookeeper.property.clientPort="$zk_port" \
      hbase.{master,regionserver}.ipc.address=127.0.0.1 hbase.{master,unsafe.regionserver}.hostname=127.0.0.1 \
      hbase.{master,regionserver}.port=0 hbase.{master,regionserver}.info.port=-1 \
      dimflow.region.servers="${HBASE_REGION_SERVERS:-1}" \
      hbase.master.wait.on.regionservers.mintostart=1 hbase.master.start.timeout.localHBaseCluster=120000 \
      hbase.regionserver.wal.codec=org.apache.hadoop.hbase.regionserver.wal.IndexedWALEditCodec \
      phoenix.schema.isNamespaceMappingEnabled=true \
      phoenix.queryserver.http.port="$pqs_port" phoenix.queryserver.customizers.enabled=true \
      phoenix.queryserver.{envvars.logging,jmxjsonendpoint}.disabled=true ${HBASE_PROPERTIES:-}; do
      echo "<property><name>${p%%=*}</name><value>${p#*=}</value></property>"
    done
    echo '</configuration>'
  } >"$data/$1-conf/hbase-site.xml"
  # The Query Server's jar goes last, so that Hadoop's Guava wins over the one inside it.
  launch "$1" '^READY' "${phoenix_java[@]}" -Xmx"$2" -Djava.net.preferIPv4Stack=true -Dzookeeper.preAllocSize=100 \
    -Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
    -cp "$data/$1-conf:$phoenix_home/classes:$phoenix_home/lib/*:$phoenix_home/queryserver.jar" Launcher "$1"
}

up_hbase() { launch_phoenix hbase 4g; }
up_queryserver() { launch_phoenix queryserver 2g; }

# The file is compiled first, as Java 8 cannot run a source file.
run_client() { # FILE ARG...
  install_phoenix
  classes=$(mktemp -d)
  trap 'rm -rf "$classes"' EXIT
  "${phoenix_java[0]}c" -proc:none -encoding UTF-8 -cp "$phoenix_home/lib/*" -d "$classes" "$1"
  "${phoenix_java[@]}" -cp "$classes:$phoenix_home/lib/*" "$(basename "$1" .java)" "${@:2}"
}
