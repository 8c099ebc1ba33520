# The default policy. A policy file may repeat any part of this to change it.

# Each check's share of the weighted score.
weights:
  injection_surface: 25
  supply_chain: 25
  credential_hygiene: 15
  permission_scope: 15
  version_behaviour: 10
  transport_config: 10

# Points that a check loses for each rule with a finding, at its worst severity.
deductions: {critical: 100, high: 50, medium: 20, low: 5, info: 0}

# The weighted score is scaled into the lowest ceiling that a finding sets.
ceilings: {critical: 20, high: 49, medium: 74, low: 100, info: 100}

# The ceiling for a published package that was not checked for malware.
unchecked_ceiling: 89

coverage:
  # Below this coverage `ceiling` applies too.
  full: 0.8
  ceiling: 89
  # Below this the state is insufficient.
  least: 0.5

# The lowest score for each grade. Anything less is an F.
grades: {A: 90, B: 75, C: 60, D: 40}

thresholds:
  young_package_days: 30
  typosquat_distance: 2
  certificate_expiry_days: 7
  inactive_days: 365

# Rule id to the severity that all of its findings get instead of their own.
severities: {}
