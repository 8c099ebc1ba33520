# What an operator does with the package, run beside a real systemd.
set -eux
trap '[ $? = 0 ] || journalctl --no-pager -n 60' EXIT
export MCPSONDE_OFFLINE=1

property() { systemctl show mcpsonde --value --property "$1"; }
eventually() {
  for _ in $(seq 600); do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.2
  done
  "$@"
}
logged() { journalctl -u mcpsonde | grep -q "$1"; }

mkdir -p /etc/systemd/system/mcpsonde.service.d
printf '[Service]\nEnvironment=MCPSONDE_OFFLINE=1\nWatchdogSec=10\n' >/etc/systemd/system/mcpsonde.service.d/test.conf
dpkg --force-depends --install /stage/mcpsonde.deb 2>/dev/null
test -s /usr/share/man/man1/mcpsonde.1.gz
test -s /usr/share/bash-completion/completions/mcpsonde

# Starting returns only once the daemon has said that it is ready.
test "$(property ActiveState)" = active
first=$(property MainPID)
test "$(stat -c %U "/proc/$first")" = mcpsonde

# Root's commands act on the service's data, as its owner.
mcpsonde watch add /opt-honest --every 1h
eventually mcpsonde status local:honest
mcpsonde score local:honest --format json | grep '"count_words"'
mcpsonde probe /opt-honest
test -z "$(find /var/lib/mcpsonde ! -user mcpsonde)"

systemctl reload mcpsonde
eventually logged msg=reloaded
pinged=$(property WatchdogTimestampMonotonic)
pinged_again() { [ "$(property WatchdogTimestampMonotonic)" != "$pinged" ]; }
eventually pinged_again

kill -9 "$first"
restarted() { [ "$(property NRestarts)" = 1 ] && [ "$(property ActiveState)" = active ]; }
eventually restarted
mcpsonde status local:honest

# A mistake in the settings fails the reload, and the daemon goes on.
cp /etc/mcpsonde/config.yaml /tmp/good.yaml
echo 'wokers: 2' >>/etc/mcpsonde/config.yaml
if systemctl reload mcpsonde; then exit 1; fi
test "$(property ActiveState)" = active
cp /tmp/good.yaml /etc/mcpsonde/config.yaml

# So does a secret that the daemon could not read.
echo 'webhooks: [{url: "${credential:absent}", format: slack}]' >>/etc/mcpsonde/config.yaml
if systemctl reload mcpsonde; then exit 1; fi

# With its database away, it waits for longer than the watchdog would, and is not restarted.
cp /tmp/good.yaml /etc/mcpsonde/config.yaml
echo 'database: postgres://127.0.0.1:1/away' >>/etc/mcpsonde/config.yaml
systemctl restart mcpsonde
test "$(property StatusText)" = 'Waiting for PostgreSQL'
waiting=$(property MainPID)
for _ in 1 2 3 4; do
  pinged=$(property WatchdogTimestampMonotonic)
  eventually pinged_again
done
test "$(property MainPID)" = "$waiting"
cp /tmp/good.yaml /etc/mcpsonde/config.yaml

# The daemon and root's commands read the same credential.
(umask 077 && head -c 24 /dev/urandom | base64 >/root/token)
echo 'token: ${credential:token}' >>/etc/mcpsonde/config.yaml
echo LoadCredential=token:/root/token >>/etc/systemd/system/mcpsonde.service.d/test.conf
systemctl daemon-reload
systemctl restart mcpsonde
systemctl reload mcpsonde
test "$(mcpsonde token)" = "$(cat /root/token)"

chmod 700 /root
mcpsonde watch add /root/server 2>&1 | grep 'root acts as the owner'

systemctl stop mcpsonde
test "$(property Result)" = success
mcpsonde watch ls 2>&1 | grep 'systemctl start mcpsonde'
dpkg --purge mcpsonde
test -s /var/lib/mcpsonde/mcpsonde.db
trap - EXIT
set +x
echo all is well
