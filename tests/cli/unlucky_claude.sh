#!/bin/bash
# A stand-in for Claude Code. Item N takes four requests: three that each write a file, and one that says so.
# $NIGHT/plan-N lists what goes wrong, a line for each start: a fault, and the request that it comes at.
[[ $(cat) =~ Write\ part\ ([0-9]+) ]] || exit 2
n=${BASH_REMATCH[1]}
echo "$*" >> "$NIGHT/starts-$n"
read -r fault at < <(sed -n "$(wc -l < "$NIGHT/starts-$n")p" "$NIGHT/plan-$n")
cost=0
finish() { echo "{\"type\":\"result\",\"total_cost_usd\":0.0$cost,$1}"; }
fail() { finish "\"is_error\":true,$1"; exit 1; }
answer() { finish "\"subtype\":\"success\",\"is_error\":false,\"stop_reason\":\"end_turn\",\"result\":\"$1\""; }

for request in 1 2 3 4; do
  [ -s "part-$n-$request" ] && continue
  [ "$at" = $request ] && case $fault in
    overload) fail '"api_error_status":529,"result":"Overloaded"' ;;
    limit) fail '"api_error":"usage_limit_reached","result":"You have hit your limit"' ;;
    budget) fail '"subtype":"error_max_budget_usd"' ;;
    broken) printf '\377{"type":"assist\n'; fail '"api_error":"connection_failed","result":"The body broke off"' ;;
  esac
  echo "$n $request" >> "$NIGHT/requests"
  cost=$((cost + 1))
  if [ $request != 4 ] && ! echo "$n" > "part-$n-$request"; then
    ((n % 2)) && exit 1
    answer "I got: No space left on device"; exit
  fi
  sleep 0.05
done
answer Done || exit 1
[ "$fault" != hang ] || sleep 600
