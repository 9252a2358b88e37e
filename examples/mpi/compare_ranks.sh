#!/usr/bin/env bash
# compare_ranks.sh PROGRAM: trains on 1, 2, 3 and 4 ranks, then in three legs on 3, 4 and 2, and compares the weights.
set -euo pipefail
# shellcheck source=examples/mpi/launch.sh
source "$(dirname "$0")/launch.sh"

echo "Without a break:"
for ranks in 1 2 3 4; do launch "$ranks" 150 | tee -a "$scratch/results"; done
echo "Saved and resumed:"
launch 3 50 --save "$scratch/state"
launch 4 100 --resume "$scratch/state" --save "$scratch/state"
launch 2 150 --resume "$scratch/state" | tee -a "$scratch/results"

# The fields from the end: the checksum, and before it the last loss and the first.
awk '$(NF - 2) + 0 < $(NF - 4) + 0 { ++runs[$NF] } END { exit runs[$NF] != 5 }' "$scratch/results" || {
  echo "error: the five runs did not all lower the loss and end with one checksum" >&2
  exit 1
}
echo "All five runs end with the same weights."
