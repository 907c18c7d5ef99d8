#!/bin/sh
# Forecasts the wind's direction three hours ahead. Needs `pattn` on the PATH.
set -eu
data=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
model=$scratch/wind.safetensors

pattn fit "$data/train.csv" --target wind_dir_deg --space angles --unit deg --out "$model"

printf '\nForecasts for some test hours, in degrees from north:\n\n'
pattn predict "$model" "$data/test.csv" --keep wind_dir_deg --answers 2 | awk -F, '
    NR == 1 { print "observed  forecast  likeliest answers" }
    NR % 200 == 2 {
        printf "%8d  %8.1f  %3.0f (%2.0f%%)", $1, $2, $3, 100 * $4
        if ($6 > 0) printf "  %3.0f (%2.0f%%)", $5, 100 * $6
        print ""
    }'

printf '\nOn all test hours. mean_distance is the mean error (repeating the last direction scores 31.1 deg),\n'
printf 'and max_violation is the largest distance of a forecast from the circle.\n\n'
pattn eval "$model" "$data/test.csv"
