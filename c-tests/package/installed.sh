#!/usr/bin/env bash
# Installs the Debian package, uses it, upgrades it and removes it. check.sh runs this in namespaces of its own, in a
# directory with the package and the manual's commands. usage: installed.sh CHECKOUT
set -euxo pipefail
PATH=/usr/sbin:/usr/bin:/sbin:/bin
unset AERON_JAR LD_LIBRARY_PATH

# What is written below goes to memory, and the checkout cannot be seen.
mkdir layers
mount -t tmpfs tmpfs layers
for tree in usr etc var; do
    mkdir -p layers/$tree/{upper,work}
    # Without privileges, a directory of the real root can be written to only if it is in the upper layer already.
    find /$tree -maxdepth 4 -xdev -type d -printf "layers/$tree/upper/%P\0" 2>/dev/null | xargs -0 mkdir -p || true
    mount -t overlay overlay -o "userxattr,lowerdir=/$tree,upperdir=$PWD/layers/$tree/upper,workdir=$PWD/layers/$tree/work" /$tree
done
# The package adds a user, and these files' owners do not exist in this namespace.
rm -f /etc/shadow /etc/gshadow
for file in /etc/passwd /etc/group; do cp $file $file.own && mv $file.own $file; done
mount -t tmpfs tmpfs "$1"
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
ip link set lo up
ip address add 10.99.0.3/32 dev lo
trap 'jobs -p | xargs -r kill; wait' EXIT

bash -e install
getent passwd aconn
# The driver gives its files to the package's group, and only group 0 exists in this namespace.
sed -i 's/^aconn:x:[0-9]*:/aconn:x:0:/' /etc/group
verdict=$(systemd-analyze verify --man=no /usr/lib/systemd/system/aconn-*.service 2>&1)
[[ $verdict != *aconn* ]]
bash -e compile
./expect_orders.sh ./hello

# Each unit's own command, with the options that the manual has given it.
start_unit() {
    local unit=/usr/lib/systemd/system/aconn-$1.service settings
    mapfile -t settings < <(sed -n 's/^Environment=//p' "$unit"; cat /etc/default/aeron-connector)
    env "${settings[@]}" bash -c "exec $(sed -n 's/^ExecStart=//p' "$unit")" &
}
export AERON_DIR=/dev/shm/aconn
patient=(--stream-id 1001 --driver-timeout-millis 60000 --archive-timeout-millis 60000)
for unit in driver archive stat; do start_unit $unit; done
echo before | aconn pub --record "${patient[@]}"
aconn sub --mode archive --checkpoint reader.checkpoint "${patient[@]}" | grep -x before
[[ $(stat -c %a $AERON_DIR /var/lib/aconn/archive) == $'2770\n700' ]]
for unit in replicate purge; do
    start_unit $unit
    status=0
    wait $! || status=$?
    ((status == 2))
done

dpkg-deb --raw-extract aeron-connector_*.deb newer
sed -i 's/^Version: .*/&+1/' newer/DEBIAN/control
dpkg-deb --build -Znone newer newer.deb
dpkg -i newer.deb
dpkg-query --show aeron-connector | grep -F +1
echo after | aconn pub --record "${patient[@]}"
aconn sub --mode archive --checkpoint reader.checkpoint "${patient[@]}" | diff - <(echo after)

mapfile -t files < <(dpkg-query --listfiles aeron-connector | grep -i 'aeron\|aconn')
dpkg -r aeron-connector
for file in "${files[@]}"; do [[ ! -e $file ]]; done
if ldconfig -p | grep aeron_connector; then exit 1; fi
ls /var/lib/aconn/archive/archive.catalog /etc/default/aeron-connector
