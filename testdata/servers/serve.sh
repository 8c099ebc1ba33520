#!/bin/sh
# A server that needs only a shell. It offers a tool named after each argument,
# all described by $DESCRIPTION.
for name; do
  tools="${tools:+$tools,}{\"name\":\"$name\",\"description\":\"${DESCRIPTION:-Counts words.}\",\"inputSchema\":{\"type\":\"object\"}}"
done
while read -r line; do
  case $line in
    *'"initialize"'*) reply='"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"fixture","version":"0"}}' ;;
    *'"tools/list"'*) reply="\"result\":{\"tools\":[$tools]}" ;;
    *'"id":'*) reply='"error":{"code":-32601,"message":"Method not found"}' ;;
    *) continue ;;
  esac
  id=${line#*\"id\":}
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%[,\}]*}" "$reply"
done
