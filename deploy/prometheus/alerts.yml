groups:
  - name: eventsieve
    rules:
      - alert: EventsieveDown
        expr: up{job="eventsieve"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer, or refuses the token."}

      - alert: StoreFailing
        expr: eventsieve_store_up == 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot store events. Its disk may be full."}

      - alert: UpkeepFailing
        expr: eventsieve_upkeep_up == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot archive or expire events. Its log has the cause."}

      - alert: Overloaded
        expr: rate(eventsieve_refusals_total{status=~"429|503"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps turning requests away with status {{ $labels.status }}."}

      - alert: InputStopped
        expr: >-
          increase(eventsieve_events_seen_total[10m]) == 0
          and increase(eventsieve_events_seen_total[6h]) > 0
          and eventsieve_trigger_active == 1
        labels: {severity: warning}
        annotations: {summary: "Trigger {{ $labels.trigger }} has seen no event for ten minutes."}

      - alert: EventsUndecided
        expr: rate(eventsieve_events_errors_total[5m]) / rate(eventsieve_events_seen_total[5m]) > 0.01
        labels: {severity: warning}
        annotations: {summary: "Trigger {{ $labels.trigger }} cannot decide {{ $value | humanizePercentage }} of its events."}

      - alert: PathSilent
        expr: eventsieve_path_silent == 1
        labels: {severity: critical}
        annotations: {summary: "Path {{ $labels.path }} of {{ $labels.trigger }} has stopped keeping events."}

      - alert: PathOutOfBand
        expr: eventsieve_path_out_of_band != 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Path {{ $labels.path }} of {{ $labels.trigger }} takes an unusual share of the stream."}

      - alert: ModelDrifted
        expr: eventsieve_model_drifted == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The stream of {{ $labels.trigger }} has drifted from what {{ $labels.model }} was trained on."}

      - alert: SignalLost
        expr: eventsieve_efficiency_ratio{end="high"} < 0.5
        labels: {severity: warning}
        annotations: {summary: "By its labels, {{ $labels.trigger }} keeps at most {{ $value | humanizePercentage }} of the signal."}

      - alert: KafkaFailing
        expr: eventsieve_kafka_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot publish menus or collect events. Its log has the cause."}

      - alert: KafkaNoWorker
        expr: eventsieve_kafka_lag_messages > 0 and ignoring (ready) eventsieve_kafka_workers{ready="true"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Messages for {{ $labels.trigger }} wait, and no worker is ready."}

      - alert: KafkaLagGrowing
        expr: deriv(eventsieve_kafka_lag_messages[10m]) > 0 and min_over_time(eventsieve_kafka_lag_messages[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The workers of {{ $labels.trigger }} keep falling behind its topic."}

      - alert: KafkaMessagesSetAside
        expr: increase(eventsieve_kafka_dead_letters_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Messages for {{ $labels.trigger }} could not be judged, and are in its dead-letter topic."}

      - alert: KafkaKeysMisplaced
        expr: increase(eventsieve_kafka_misplaced_events_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Events for {{ $labels.trigger }} are not partitioned by their once_per key, so it may keep repeats."}

      - alert: KafkaOutputLost
        # A loss is found when the service comes back, perhaps so late that there is no earlier sample to rise from.
        expr: >-
          increase(eventsieve_kafka_lost_messages_total[1d]) > 0
          or (eventsieve_kafka_lost_messages_total > 0 unless last_over_time(eventsieve_kafka_lost_messages_total[1d] offset 1d))
        labels: {severity: critical}
        annotations: {summary: "The broker deleted output of {{ $labels.trigger }} before it was stored."}
