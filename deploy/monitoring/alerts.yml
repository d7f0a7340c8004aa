# Example alerts. They expect Prometheus to scrape node.metrics_listen in a job called "wharf".
groups:
  - name: wharf
    rules:
      - alert: WharfDaemonDown
        expr: up{job="wharf"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "wharfd on {{ $labels.instance }} does not answer"
          description: "See `journalctl -u wharfd` there."

      - alert: WharfPeerLost
        expr: increase(wharf_links_failed_total[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps giving up links to peers"
          description: "Its journal names the peers and the clients. Run `wharfctl doctor PEER`."

      - alert: WharfPathStalled
        expr: wharf_peer_links_down > 0 or ignoring(reason) wharf_peer_waiting{reason="retransmission"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Data from {{ $labels.instance }} does not reach {{ $labels.peer }}"
          description: "Run `wharfctl doctor {{ $labels.peer }}` on the first."

      - alert: WharfLanesFlapping
        expr: rate(wharf_lane_errors_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses a lane every few seconds"
          description: "`wharfctl watch` shows which. Look for a bad cable or a narrow MTU."

      - alert: WharfLatencyClassQueues
        expr: >
          rate(wharf_class_queue_wait_seconds_total{class="latency"}[5m])
          / rate(wharf_class_sent_bytes_total{class="latency"}[5m]) > 0.001
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The class latency waits {{ $value | humanizeDuration }} on {{ $labels.instance }}"
          description: "`wharfctl top` shows who fills it."

      - alert: WharfQuotaNearlyUsed
        expr: wharf_tenant_used / wharf_tenant_quota > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} is near its quota of {{ $labels.resource }} on {{ $labels.instance }}"
          description: "See `wharfctl tenants`."

      - alert: WharfCertificateExpires
        expr: wharf_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.key }} on {{ $labels.instance }} expires within two weeks"
          description: "Replace the files. The daemon needs no restart."
