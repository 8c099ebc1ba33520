package clientconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober"
)

// effect is what a launcher's flag does to the code that runs.
type effect int

const (
	// unknown may choose other releases, or take a value that would be mistaken for the package.
	unknown effect = iota
	// harmless changes nothing about which code runs.
	harmless
	// onHost installs the same releases, but concerns the host in a way that a guard cannot keep.
	onHost
	// fetching says how the same releases are fetched.
	fetching
	// otherRegistry says where packages come from.
	otherRegistry
	// choosing says which releases are taken.
	choosing
)

// launcherFlags lists the flags of each kind of launcher. One that ends in = takes a value. Any
// other must be the whole word, since npm reads --yes=NAME as --yes and the package to run.
var launcherFlags = map[prober.Kind]map[effect]string{
	prober.KindNPM: {
		harmless: `-y --yes -q --quiet -s --silent --prefer-online --prefer-offline --offline --no --no-install
			--ignore-scripts --no-audit --no-fund --no-update-notifier --no-progress --loglevel= --bun -p= --package=
			--yes=true --yes=false --ignore-scripts=true`,
		onHost: `--prefix= --node-options= -w= --workspace= --shell= --script-shell= --reporter= --allow-build=
			--verbose -f --force --no-cache --no-color --no-warnings`,
		fetching:      `--cache= --legacy-peer-deps --ignore-existing`,
		otherRegistry: `--registry= --userconfig=`,
		choosing:      `--before=`,
	},
	prober.KindPyPI: {
		harmless: `-q --quiet -v --verbose -n --no-cache --refresh --refresh-package= --isolated --offline
			--native-tls --system-certs --no-progress --no-config --no-env-file --color= --link-mode= -p= --python=
			--python-preference= --managed-python --from= --spec= -w= --with=`,
		onHost: `--directory= --project= --env-file= --trusted-host= --force-reinstall --compile-bytecode
			--no-python-downloads --no-sources --preview -qq -vv`,
		fetching: `--cache-dir= --index-strategy= --keyring-provider= --allow-insecure-host= -U --upgrade -P=
			--upgrade-package= --reinstall --reinstall-package= --no-managed-python`,
		otherRegistry: `--index= --index-url= --default-index= --extra-index-url= -i= --find-links=`,
		choosing:      `--config-file= --resolution= --prerelease= --exclude-newer=`,
	},
	prober.KindOCI: {
		harmless: `--rm --interactive --tty --init --detach --privileged --read-only --quiet --publish-all
			--no-healthcheck --oom-kill-disable --sig-proxy --use-api-socket --replace --no-hosts --rmi --read-only-tmpfs
			--http-proxy --add-host= --annotation= --attach= --cap-add= --cap-drop= --cgroup-parent= --cgroupns= --cidfile=
			--cpu-period= --cpu-quota= --cpu-shares= --cpus= --cpuset-cpus= --device= --dns= --dns-option= --dns-search=
			--domainname= --entrypoint= --env= --env-file= --expose= --gpus= --group-add= --hostname= --ip= --ip6= --ipc=
			--label= --label-file= --link= --log-driver= --log-opt= --mac-address= --memory= --memory-reservation=
			--memory-swap= --mount= --name= --net= --net-alias= --network= --network-alias= --pid= --pids-limit= --platform=
			--pod= --publish= --pull= --restart= --runtime= --secret= --security-opt= --shm-size= --stop-signal=
			--stop-timeout= --sysctl= --tmpfs= --tz= --ulimit= --user= --userns= --uts= --volume= --volumes-from= --workdir=`,
	},
}

var scopeRegistryFlag = lazy(`^--@[\w.~-]+:registry=$`)

// effectOf takes a flag as [launcherFlags] spells it.
func effectOf(kind prober.Kind, flag string) effect {
	for e, flags := range launcherFlags[kind] {
		if slices.Contains(strings.Fields(flags), flag) {
			return e
		}
	}
	if kind == prober.KindNPM && scopeRegistryFlag().MatchString(flag) {
		return otherRegistry
	}
	return unknown
}

func knownFlag(kind prober.Kind, flag string) bool { return effectOf(kind, flag) != unknown }

func unknownFlag(flag string) error {
	// It may be the quoted value of another, which could hold a secret.
	flag, _, _ = strings.Cut(flag, " ")
	return fmt.Errorf("the launcher's flag %.40s may change what would run", flag)
}

// options splits a program's own flags from what follows them.
func options(words []string, takesValue func(flag string) bool) (flags map[string][]string, rest []string) {
	flags = map[string][]string{}
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		flag, value, joined := strings.Cut(words[0], "=")
		words = words[1:]
		if flag == "--" {
			break
		}
		if !joined && takesValue(flag) && len(words) > 0 {
			value, words = words[0], words[1:]
		}
		flags[flag] = append(flags[flag], value)
	}
	return flags, words
}
