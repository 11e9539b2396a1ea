#!/usr/bin/env bash
# Installs every program that the test suites need. For Debian, as root, with micromamba on PATH.
set -euo pipefail

debian=(aardvark-dns bsdutils busybox-static catatonit chromium containernetworking-plugins curl docker-registry docker.io e2fsprogs fish git iproute2 iptables lsof mosquitto nats-server netavark openssh-client openssl podman procps systemd zsh)
conda=(coredns etcd grpcurl kubernetes-client=1.34.3 kubernetes-node=1.34.3 kubernetes-server=1.34.3 minio-server)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/troupe/test-tools

missing=()
for package in "${debian[@]}"; do
  [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
    missing+=("$package")
done
if ((${#missing[@]} > 0)); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi
# Debian starts a broker with the package. Tests start their own, and one that was here before is left alone.
if [[ " ${missing[*]} " == *" mosquitto "* ]]; then
  invoke-rc.d mosquitto stop
  update-rc.d mosquitto disable
fi

# The list is written last, so an interrupted or outdated installation is made again.
if [ "$(cat "$tools/installed" 2>/dev/null)" != "${conda[*]}" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "Kubernetes, MinIO and grpcurl come from conda-forge: install micromamba and run this again." >&2
    exit 1
  fi
  rm -rf "$tools"
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge "${conda[@]}"
  echo "${conda[*]}" >"$tools/installed"
fi

# The servers of Debian 13 and 14. Debian 12's own stands for an old one that a user runs.
unpack() {
  [ -x "$2" ] ||
    node --eval "import('$(realpath "$(dirname "$0")")/nats-server.js').then((script) => script.unpackPackage('$1', '$2'))"
}
unpack trixie "$tools/bin/nats-server-2.10"
unpack forky "$tools/bin/nats-server-newest"
# Agents get the oldest that flushes, unless set-up has brought one.
[ -x "$tools/../bin/nats-server" ] || install -D "$tools/bin/nats-server-2.10" "$tools/../bin/nats-server"
ln -sf /usr/sbin/nats-server "$tools/bin/nats-server-2.9"

# The quick tier also runs on the newest Node that is recommended.
[ -x "$tools-node-24/bin/node" ] || micromamba create --yes --quiet --prefix "$tools-node-24" --channel conda-forge nodejs=24
ln -sf "$tools-node-24/bin/node" "$tools/bin/node-24"

# What Troupe reads from a Compose file is compared with what this version reads.
# The link's name keeps it apart from any docker-compose on PATH, which on Debian is version 1.
compose=5.5.1
[ -x "$tools-compose-$compose/bin/docker-compose" ] ||
  micromamba create --yes --quiet --prefix "$tools-compose-$compose" --channel conda-forge "docker-compose=$compose"
ln -sf "$tools-compose-$compose/bin/docker-compose" "$tools/bin/docker-compose-5"
