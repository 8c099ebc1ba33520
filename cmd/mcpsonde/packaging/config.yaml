# mcpsonde's settings, each shown with its default or an example.
# Flags beat MCPSONDE_* variables, which beat this file. Relative paths start here.
# After a change: sudo systemctl reload mcpsonde
#
# Never write a secret here. Refer to it as ${env:NAME}, ${file:/path} or
# ${credential:NAME}; the last needs LoadCredential=NAME:/path in the unit
# (sudo systemctl edit mcpsonde), and then a restart rather than a reload.

## What to watch. `mcpsonde watch add` adds more.
#watches:
#  - target: npm:@modelcontextprotocol/server-filesystem
#    args: [/tmp]
#  - target: npm:tavily-mcp
#    env:
#      TAVILY_API_KEY: ${credential:tavily}
#  - target: https://mcp.example.com/mcp
#    every: 1h      # default 5m
#    timeout: 1m    # default limits.timeout
#    deep: false    # default true
#    headers:
#      Authorization: Bearer ${file:/etc/mcpsonde/example.token}

## Whom to tell when a state or a tool list changes.
#webhooks:
#  - url: https://hooks.example.com/mcpsonde
#    secret: ${credential:webhook}    # whsec_ and then base64
#  - url: ${credential:slack-url}
#    format: slack

## The daemon.
#listen: 127.0.0.1:7474               # off loopback, reading needs the token too
#public_url: https://mcpsonde.example.com   # a proxy's address, for links; reading then needs a token
#allowed_hosts: [mcpsonde.internal]   # further names; with one, reading needs a token too
#token: ${credential:token}           # default: generated into DATA_DIR/token
#log_level: info
#workers: 2                           # packages at once; default: the cores, up to 8
#remote_workers: 16
#refresh: 1d                          # how often dependencies are resolved afresh
#outage_polls: 3                      # failed probes in a row before that is an alert
#read_source: false                   # also read each server's repository, for the other policies
#registry_view: false                 # true serves the allowed releases as an MCP registry, with no token

## Follow the MCP registry, and probe what is published there.
#registry_sync:
#  enabled: false
#  every: 1h
#  namespaces: [io.github.example, com.example.*]   # default: all
#  remotes: false                     # true connects to other people's endpoints

## History is never dropped. These bound the rest.
#retention:
#  cache_bytes: 10737418240
#  cache_age: 30d
#  probes: 1d                         # how long a finished job can be asked about
#  launches: 90d                      # how long it is on record who started a server

## Storage.
#data_dir: /var/lib/mcpsonde
#cache_dir: /var/lib/mcpsonde/cache
#database: ${credential:database}     # a postgres:// URL; default: SQLite in data_dir

## Judgement.
#fail_on: fail                        # or review
#max_age: 7d                          # an older pass is insufficient; 0 for no limit
#policy_file: policy.yaml
#require_approval: false              # true allows even a pass only once the server has been approved
#min_release_age: 3d                  # a release waits this long, unless it is approved; default: no wait
#guard_recheck: 20s                   # how often a guard on this host asks for new decisions

## The sandbox.
#sandbox: embedded                    # or containerd, which needs root
#containerd_address: /run/containerd/containerd.sock
#containerd_runtime: io.containerd.runc.v2
#node: /usr/bin/node                  # default: the one in PATH
#python: /usr/bin/python3             # likewise
#uv: /usr/local/bin/uv                # likewise; it installs Python dependencies
#node_image: node:24-slim             # used when the host has no Node, or one that a package rejects
#python_image: python:3.13-slim       # the same for Python

## The network. HTTPS_PROXY and NO_PROXY are honoured.
#offline: false                       # true asks only the package's own registry
#allow_private: false                 # true lets the API and registries name private addresses
#ca_file: /etc/ssl/private-ca.pem
#npm_registry: https://npm.example.com        # default: npm's own setting
#pypi_index: https://py.example.com/simple    # default: uv's or pip's own setting
#mcp_registry: https://registry.example.com   # default: the official one

## Advisories and provenance. docs/sources.md says what leaves the host.
#osv: https://osv.example.com         # default: the public OSV API
#osv_dump: /var/lib/osv               # all.zip or a folder; read instead of the API, even offline
#osv_dump_url: https://osv-mirror.example.com   # has npm/all.zip and PyPI/all.zip; for a private registry
#trust_root: /etc/mcpsonde/trusted_root.json   # Sigstore's; without it provenance stays unverified
#private_packages: ["@corp", "corp-*"]         # never named to OSV or the MCP registry
#forges: {git.example.com: "https://git.example.com/api/v4"}   # APIs of further repository hosts

## A language model's advice, which never moves a result. Tool text goes to this endpoint.
#advisor_url: http://127.0.0.1:8080/v1   # any OpenAI-compatible one; there is no default
#advisor_model: local
#advisor_key: ${credential:advisor}
#advisor_timeout: 1m                  # for one request
#advisor_budget: 200000               # bytes of text sent about one server or change
#advise_on_review: false              # true has the daemon ask about each change that needs a review

## Past a limit, a server is insufficient with limit_exceeded.
#limits:
#  timeout: 30s
#  install_timeout: 5m
#  message_bytes: 16777216
#  conversation_bytes: 67108864
#  pages: 1000
#  items: 10000
#  depth: 200
#  values: 1000000                    # JSON values in all of a server's lists
#  listen: 3s                         # how long a deep probe waits for announced changes
#  memory_bytes: 1073741824
#  processes: 256
#  unpacked_bytes: 2147483648
#  files: 200000
#  requests_per_second: 100           # towards any one host
