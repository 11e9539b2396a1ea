/** Gives the SHA-1 of a text's UTF-8 bytes, in hexadecimal. */
export type Sha1 = (text: string) => string;

const LONGEST_NAME = 63;
const LONGEST_STEM = 55;

/** Koalja's rule for names of Kubernetes objects: lower case, with a hash wherever that loses something. */
export function kubernetesName(text: string, sha1: Sha1): string {
  const lower = text.toLowerCase();
  if (lower === text && text.length <= LONGEST_NAME) return text;
  return `${lower.slice(0, LONGEST_STEM)}-${sha1(text).slice(0, 7)}`;
}

/** What templates give as `.tasks.TASK.service.name`. */
export function serviceHostname(pipeline: string, task: string, namespace: string, sha1: Sha1): string {
  return `${kubernetesName(`${pipeline}-x-${task}`, sha1)}.${namespace}.svc`;
}
