# shellcheck shell=bash
# MySQL and MariaDB. Sourced by ./servers.
#
# MYSQL_VERSION is a version of conda-forge's MySQL, such as 5.7.20, 8.0.33,
# 8.4.2 or 9.6.0, or mariadb-10.11, which comes from Debian 12.

mysql_version=${MYSQL_VERSION:-8.4.2}
mysql_home=$cache/mysql-$mysql_version

# MySQL 8 fixes this setting when it makes a data directory, so it needs a template of its own.
mysql_case=
[[ $mysql_version == mariadb-* || ${MYSQL_FLAGS:-} != *--lower-case-table-names=1* ]] || mysql_case=--lower-case-table-names=1
mysql_template=$mysql_home/template${mysql_case:+-lower-case}

install_mysql() {
  case $mysql_version in
  5.*) conda_install "$mysql_home" "mysql=$mysql_version" ;;
  mariadb-*) unpack_mariadb ;;
  *) conda_install "$mysql_home" "mysql-server=$mysql_version" "mysql-client=$mysql_version" ;;
  esac
}

# Installing the packages would start a service, so they are only unpacked.
unpack_mariadb() {
  [[ -e $mysql_home/.done ]] && return
  need apt-get "MariaDB by hand, or use Debian 12"
  mkdir -p "$mysql_home/bin" "$mysql_home/debs"
  (cd "$mysql_home/debs" && apt-get -qq download mariadb-{server,client}-core libaio1 liburing2 libnuma1 libncurses6 libedit2 2>/dev/null) ||
    { echo "cannot download MariaDB's packages: run apt-get update." >&2 && exit 1; }
  compgen -G "$mysql_home/debs/mariadb-server-core_*${mysql_version#mariadb-}.*" >/dev/null ||
    { echo "this system's packages have no $mysql_version: use Debian 12." >&2 && exit 1; }
  local deb
  for deb in "$mysql_home"/debs/*.deb; do dpkg-deb -x "$deb" "$mysql_home"; done
  local libraries=("$mysql_home"/{usr/,}lib/*-linux-gnu) pair
  for pair in mysqld:sbin/mariadbd mysql:bin/mariadb; do
    printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "$(IFS=: && echo "${libraries[*]}")" "$mysql_home/usr/${pair#*:}" \
      >"$mysql_home/bin/${pair%:*}"
    chmod +x "$mysql_home/bin/${pair%:*}"
  done
  rm -r "$mysql_home/debs"
  touch "$mysql_home/.done"
}

# Making a data directory takes ten times as long as copying one.
make_mysql_template() {
  [[ -d $mysql_template ]] && return
  local fresh=$mysql_home/template.new
  rm -rf "$fresh"
  if [[ $mysql_version == mariadb-* ]]; then
    MYSQLD_BOOTSTRAP=$mysql_home/bin/mysqld "$mysql_home/usr/bin/mariadb-install-db" --no-defaults --basedir="$mysql_home/usr" \
      --datadir="$fresh" --auth-root-authentication-method=normal --skip-test-db
  else
    "$mysql_home/bin/mysqld" --no-defaults --user="$(id -un)" --datadir="$fresh" --initialize-insecure ${mysql_case:+"$mysql_case"}
  fi >"$data/mysql.log" 2>&1 || { tail -n 30 "$data/mysql.log" >&2 && exit 1; }
  rm -f "$fresh/auto.cnf" # Each server makes its own UUID.
  mv "$fresh" "$mysql_template"
}

up_mysql() {
  mkdir -p "$cache"
  (
    ! command -v flock >/dev/null || flock 9 # Tests start servers side by side.
    install_mysql
    make_mysql_template
  ) 9>"$mysql_home.lock"
  [[ -d $data/mysql ]] || cp -a --sparse=always "$mysql_template" "$data/mysql"
  mkdir -p "$data/mysql-tmp" # A server that starts deletes the temporary tables that it finds.
  rm -f "$data/mysql.sock.lock" # It names a killed server, which MySQL takes for a live one until it is reaped.
  local flags=(--mysqlx=OFF)
  case $mysql_version in
  5.*) flags=(--plugin-dir="$mysql_home/lib/plugin" --lc-messages-dir="$mysql_home/share/mysql" --character-set-server=utf8mb4 --max-allowed-packet=64M --explicit-defaults-for-timestamp) ;;
  mariadb-*) flags=(--basedir="$mysql_home/usr" --character-set-server=utf8mb4 --max-allowed-packet=64M --binlog-format=ROW) ;;
  esac
  # shellcheck disable=SC2086
  launch mysql 'ready for connections' "$mysql_home/bin/mysqld" --no-defaults --user="$(id -un)" --datadir="$data/mysql" \
    --bind-address=127.0.0.1 --port="$mysql_port" --socket="$data/mysql.sock" --server-id=1 --log-bin=mysql-bin \
    --tmpdir="$data/mysql-tmp" --default-time-zone=+00:00 "${flags[@]}" ${MYSQL_FLAGS:-}
}
