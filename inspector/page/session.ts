import { LiveConnection } from './connection.ts';
import { History } from './model/history.ts';
import { NOW } from './model/moments.ts';
import { route } from './route.ts';

export const history = new History();
export const connection = new LiveConnection(history);

export const isRecording = (): boolean => connection.about?.live === false;

/** What the agent says now is what the page is to show. */
export const isPresent = (): boolean => !isRecording() && route.at === NOW;
