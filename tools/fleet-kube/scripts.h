#pragma once

// The two parts of a pod's command, in bash.

namespace fleet::kube {

inline constexpr const char *kAwaitName =
    R"(# DNS learns of a pod late, and each of its caches may still hold an older answer.
trap 'exit 143' TERM
agreed=0
while ((agreed < 8)); do
  found=$(getent ahosts "$POD_IP" | cut -d ' ' -f 1 | sort -u)
  if [[ $found == "$FLEET_POD_ADDRESS" ]]; then
    agreed=$((agreed + 1))
  elif ((SECONDS < FLEET_START_TIMEOUT)); then
    agreed=0
    sleep 1
  else
    echo "fleet-kube: error: $POD_IP did not resolve to this pod's address, $FLEET_POD_ADDRESS," \
      "within $FLEET_START_TIMEOUT s; check its Service and the cluster's DNS" >&2
    exit 1
  fi
done
)";

inline constexpr const char *kRunEntry =
    R"(# Only this shell gets SIGTERM, and its exit kills the rest, which may be saving.
trap 'kill -TERM -- -$!; while kill -0 -- -$! 2>/dev/null; do sleep 0.1; done; exit 143' TERM
set -m
sh -c -- "$ENTRY" &
set +m
wait $!
)";

}  // namespace fleet::kube
