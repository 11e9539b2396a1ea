export { docker, engine, importBusybox, registry, startLoginRegistry } from './rig-docker.ts';
export { cluster, kubectl } from './rig-kubernetes.ts';
export { type Broker, startBroker } from './rig-mqtt.ts';
export { type MinioServer, startMinio } from './rig-minio.ts';
export { type NatsServer, startNats, startNatsCluster } from './rig-nats.ts';
export { podman, podmanService } from './rig-podman.ts';
export { findProgram, runProgram } from './rig-programs.ts';
export { newBootId } from './rig-boot.ts';
export { cutPower, type Disk, newDisk } from './rig-power.ts';
