uid: jackstay
title: Jackstay
schemaVersion: 39
time: {from: now-6h, to: now}
templating:
  list: [{name: source, type: datasource, query: prometheus}]
panels:
  - &panel
    title: Passes per second
    type: timeseries
    datasource: {uid: $source}
    gridPos: {x: 0, "y": 0, w: 12, h: 8}
    targets:
      - expr: sum by (controller, result) (rate(controller_runtime_reconcile_total{job="jackstay"}[5m])) > 0
        legendFormat: "{{controller}} {{result}}"
  - <<: *panel
    title: Seconds per pass, 99th percentile
    gridPos: {x: 12, "y": 0, w: 12, h: 8}
    targets:
      - expr: >-
          histogram_quantile(0.99,
          sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{job="jackstay"}[5m])))
        legendFormat: "{{controller}}"
  - <<: *panel
    title: Keys waiting
    gridPos: {x: 0, "y": 8, w: 12, h: 8}
    targets:
      - {expr: 'sum by (name) (workqueue_depth{job="jackstay"})', legendFormat: "{{name}}"}
  - <<: *panel
    title: API requests per second
    gridPos: {x: 12, "y": 8, w: 12, h: 8}
    targets:
      - expr: sum by (method, code) (rate(rest_client_requests_total{job="jackstay"}[5m]))
        legendFormat: "{{method}} {{code}}"
  - <<: *panel
    title: Share of each pool in use
    gridPos: {x: 0, "y": 16, w: 12, h: 8}
    targets:
      - expr: jackstay_ipam_pool_addresses{state="used"} / ignoring (state) jackstay_ipam_pool_addresses{state="total"}
        legendFormat: "{{pool_namespace}}/{{pool}}"
  - <<: *panel
    title: Sidecar streams
    gridPos: {x: 12, "y": 16, w: 12, h: 8}
    targets:
      - {expr: amesh_managed_instances, legendFormat: "{{controller_pod}}"}
