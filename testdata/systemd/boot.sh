# Runs as process 1 of new namespaces. It makes a throw-away root from the
# host's /usr, installs the package there and becomes systemd.
set -eu
stage=$1
root=$stage/root
mount --make-rprivate /
mkdir "$root"
mount -t tmpfs -o mode=755 root "$root"
cd "$root"
mkdir -p usr etc/systemd/system proc sys dev run tmp var/tmp var/lib/dpkg var/log root home stage .old .upper .work
chmod 1777 tmp var/tmp
mount -t overlay -o "lowerdir=/usr,upperdir=$root/.upper,workdir=$root/.work,userxattr" usr usr
for name in bin sbin lib lib64; do
  if [ -L "/$name" ]; then cp -P "/$name" .; fi
done
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 run run
mount -t tmpfs -o mode=755 dev dev
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
for device in null zero full random urandom tty; do
  touch "dev/$device"
  mount --bind "/dev/$device" "dev/$device"
done
mount --bind "$stage" stage
cp -a /etc/alternatives /etc/ld.so.cache etc/
cp -L /etc/os-release etc/
echo 'root:x:0:0::/root:/bin/sh' >etc/passwd
echo 'root:x:0:' >etc/group
# Without an id, systemd takes it for a first boot and enables every unit.
echo 0123456789abcdef0123456789abcdef >etc/machine-id
touch var/lib/dpkg/status
ip link set lo up
pivot_root . .old
umount -l /.old
# As on a real host. systemd hands a unit its credentials through a shared mount.
mount --make-rshared /
cp -R /stage/honest /opt-honest
chmod -R a+rX /opt-honest

cat >/etc/systemd/system/check.service <<'UNIT'
[Unit]
DefaultDependencies=no
Wants=systemd-journald.service
After=systemd-journald.service
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'exec sh /stage/check.sh >/stage/transcript 2>&1'
UNIT
# Nothing of the host's own start-up runs here.
for target in sysinit basic network-online; do
  printf '[Unit]\nDefaultDependencies=no\n' >"/etc/systemd/system/$target.target"
  rm -rf "/usr/lib/systemd/system/$target.target.wants"
done
exec env container=test SYSTEMD_GENERATOR_PATH=/none /lib/systemd/systemd --unit=check.service
