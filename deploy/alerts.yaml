# Prometheus rules, for a scrape job named dicomnode.
groups:
  - name: dicomnode
    rules:
      - alert: DicomnodeDown
        expr: up{job="dicomnode"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The node does not answer, so the PACS cannot send to it."}
      - alert: DicomnodeNotReady
        expr: dicomnode_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No worker is running, or the disk is full. `dicomnode status` says which."}
      - alert: DicomnodeResultsWaiting
        expr: dicomnode_oldest_waiting_seconds > 900
        labels: {severity: warning}
        annotations: {summary: "Results have waited over 15 minutes for {{ $labels.peer }}."}
      - alert: DicomnodeWorkWaiting
        expr: dicomnode_oldest_work_seconds > 900
        labels: {severity: warning}
        annotations: {summary: "A study, image, result or pull has waited over 15 minutes."}
      - alert: DicomnodeAlerts
        expr: dicomnode_alerts > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The node has an alert, such as results under a wrong patient. See `dicomnode status`."}
      - alert: DicomnodeUndeliverable
        expr: dicomnode_undeliverable_objects > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.peer }} keeps refusing some results. Mend it, then `dicomnode retry`."}
      - alert: DicomnodeImagesFailed
        expr: delta(dicomnode_failed_images[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "Images failed in the last hour. The console gives the reasons."}
      - alert: DicomnodeBacklog
        expr: dicomnode_queued_images > 200
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Images arrive faster than they are analysed."}
      - alert: DicomnodeDiskLow
        expr: dicomnode_disk_free_bytes < 5 * 1024^3
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The data folder has less than 5 GB free."}
