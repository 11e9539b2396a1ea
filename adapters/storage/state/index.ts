export { dialControlSocket, serveControlSocket } from './control-socket.ts';
export { defaultEventLogLimits, type EventLogLimits, openEventLog } from './event-log.ts';
export { checkStateFolder, openStateFolder, type StateFolder } from './folder.ts';
export { stateFolderPath } from './location.ts';
export { countPowerCuts } from './power-cuts.ts';
export { fileRecords } from './records.ts';
