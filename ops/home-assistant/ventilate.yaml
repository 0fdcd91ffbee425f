blueprint:
  name: Ventilate with CorrFL
  description: >-
    Runs a room's fans unless CorrFL says that it needs no more air. So they also run while CorrFL or the MQTT
    broker is away. A fan that someone switches on is left on until the signal next goes off.
  domain: automation
  homeassistant:
    min_version: 2024.10.0
  input:
    ventilate:
      name: Signal
      description: The room's Ventilate sensor, such as binary_sensor.corrfl_office_ventilate.
      selector:
        entity:
          filter: {integration: mqtt, domain: binary_sensor}
    fans:
      name: Fans
      description: Fans, or the switches that power them.
      selector:
        entity:
          multiple: true
          filter: {domain: [fan, switch, input_boolean]}
    run_on:
      name: Run-on time
      description: How long the signal must be off before the fans stop. A flaky connection then cannot make them chatter.
      default: {minutes: 2}
      selector:
        duration:

mode: queued
max_exceeded: silent

triggers:
  - {trigger: state, entity_id: !input ventilate, not_to: "off"}
  - {id: settled, trigger: state, entity_id: !input ventilate, to: "off", for: !input run_on}
  # A restart forgets a run-on that had begun, and a fan that was away has missed its orders.
  - {id: settled, trigger: homeassistant, event: start}
  - {id: settled, trigger: state, entity_id: !input fans, from: unavailable}
  # These only ever switch on: when the automation is new, and when an order was lost or overruled.
  - {trigger: event, event_type: automation_reloaded}
  - {trigger: time_pattern, minutes: "/1"}

variables:
  ventilate: !input ventilate
  fans: !input fans

actions:
  - variables:
      # Unavailable, unknown and deleted all count as a need for air.
      wanted: "{{ 'off' if is_state(ventilate, 'off') else 'on' }}"
  - condition: template
    value_template: "{{ wanted == 'on' or trigger.id == 'settled' }}"
  - repeat:
      for_each: "{{ expand(fans) | rejectattr('state', 'in', [wanted, 'unavailable']) | map(attribute='entity_id') | list }}"
      sequence:
        - action: "homeassistant.turn_{{ wanted }}"
          target: {entity_id: "{{ repeat.item }}"}
          continue_on_error: true
