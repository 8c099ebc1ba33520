# The numbers of the other four policies. A policy file may repeat any of them.
views:
  controls:
    # The worst confirmed flaw scales the base into its ceiling.
    ceilings: {critical: 20, high: 49, medium: 74, low: 89}
    # The highest score from each share of the controls run. The first match counts.
    confidence:
      - {from: 0.8, cap: 100}
      - {from: 0.6, cap: 80}
      - {from: 0.4, cap: 60}
      - {from: 0, cap: 40}
    # One point is added for each of these numbers of stars that is reached.
    popularity: [100, 1000]

  coverage:
    # Uptime is pending with fewer probes than this.
    least_probes: 3
    # The lowest uptime that passes, and the lowest that does not fail.
    uptime: {pass: 0.95, review: 0.5}

  quality:
    # Points by days since the last activity. The first match counts.
    activity:
      - {under: 30, points: 45}
      - {under: 90, points: 36}
      - {under: 180, points: 26}
      - {under: 365, points: 14}
    older: 5
    unknown: 16
    # The characters in a description, of a server or a tool, that earn full marks.
    description_length: 40
    completeness: {description: 11, working: 11, licence: 7, source: 6}
    reviews: 20
    no_reviews: 11
    tool: {description: 40, typed: 25, described: 25, required: 10}
    # The worst tool's share, in percent, of the server's figure. The mean has the rest.
    worst_tool: 40

  scorecard:
    response_days: 14
