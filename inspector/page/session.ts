import { LiveConnection } from './connection.ts';
import { History } from './model/history.ts';

export const history = new History();
export const connection = new LiveConnection(history);

export const isRecording = (): boolean => connection.about?.live === false;
