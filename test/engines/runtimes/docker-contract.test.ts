import { liveRuntimeContract, runtimeContract } from '../../contracts/runtime.ts';
import { suite } from '../../support/suite.ts';
import { dockerSubject } from '../../support/runtimes/docker-subject.ts';

const test = suite('docker runtime contract', { needs: ['docker'] });

runtimeContract(test, dockerSubject);
liveRuntimeContract(test, dockerSubject);

test.run();
