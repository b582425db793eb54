groups:
  - name: jackstay
    rules:
      - alert: JackstayDown
        expr: up{job="jackstay"} == 0 or absent(up{job="jackstay"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Jackstay's pod {{ $labels.pod }} does not answer.
      - alert: JackstayNoLeader
        expr: max by (name) (leader_election_master_status{job="jackstay"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the lease {{ $labels.name }}. The manager's log says who does.
      - alert: JackstayReconcileErrors
        expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="jackstay"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller {{ $labels.controller }} keeps failing. Its objects' events say why.
      - alert: JackstayPoolNearlyFull
        expr: >-
          jackstay_ipam_pool_addresses{state="free"}
          / ignoring (state) jackstay_ipam_pool_addresses{state="total"} < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.pool }} has less than a tenth free.
      - alert: JackstayClaimsWaiting
        expr: jackstay_ipam_pool_waiting_claims > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Claims wait for room in the {{ $labels.kind }} {{ $labels.pool }}.
