import type { TaskTypeDefinition } from '../../../actors/ports/task-types.ts';
import { SINK_OPTIONS, SOURCE_OPTIONS } from './options.ts';

/** Publishes the messages of an MQTT topic. */
export const mqtt: TaskTypeDefinition = {
  reads: false,
  writes: true,
  options: SOURCE_OPTIONS,
  load: async () => (await import('./source.ts')).mqttSource,
};

/** Sends each value as an MQTT message. */
export const mqttSink: TaskTypeDefinition = {
  reads: true,
  writes: false,
  sendsOut: true,
  options: SINK_OPTIONS,
  load: async () => (await import('./sink.ts')).mqttSink(),
};
