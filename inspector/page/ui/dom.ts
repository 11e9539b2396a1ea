/** Views describe the whole page each time, and `render` changes only what differs. A string is always text. */

const SVG = 'http://www.w3.org/2000/svg';
const HTML = 'http://www.w3.org/1999/xhtml';

export interface Attributes {
  /** Keeps an element, with its focus and scroll position, when its siblings change. */
  readonly key?: string | number;
  /** Called once the whole page is up to date. */
  readonly drawn?: (element: HTMLElement) => void;
  readonly [name: string]: string | number | boolean | undefined | ((event: never) => unknown);
}

export class Tag {
  readonly selector: string;
  readonly attributes: Attributes;
  readonly children: readonly Child[];

  constructor(selector: string, attributes: Attributes, children: readonly Child[]) {
    this.selector = selector;
    this.attributes = attributes;
    this.children = children;
  }
}

export type Child = Tag | string | number | false | undefined | readonly Child[];

/** `h('a.big', { href }, 'text')`. The attributes may be left out. */
export function h(selector: string, first?: Attributes | Child, ...rest: Child[]): Tag {
  const isChild = typeof first !== 'object' || first instanceof Tag || Array.isArray(first);
  return isChild
    ? new Tag(selector, {}, [first as Child, ...rest])
    : new Tag(selector, first as Attributes, rest);
}

interface Drawn {
  readonly key: string;
  attributes: Attributes;
}

const drawn = new WeakMap<Node, Drawn>();

export function render(root: Element, content: Child): void {
  const afterwards: (() => void)[] = [];
  const focused: HTMLElement[] = [];
  for (let each = document.activeElement; each && root.contains(each); each = each.parentElement)
    focused.push(each as HTMLElement);
  patchChildren(root, [content], afterwards);
  keepFocus(focused);
  for (const call of afterwards) call();
}

/** An element that is moved or removed loses the focus. It goes back to it, or else to what held it. */
function keepFocus(line: readonly HTMLElement[]): void {
  const nearest = line.find(({ isConnected }) => isConnected);
  if (!nearest || document.activeElement !== document.body) return;
  if (nearest.tabIndex < 0) nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}

function flatten(children: readonly Child[], into: (Tag | string)[] = []): (Tag | string)[] {
  for (const child of children) {
    if (Array.isArray(child)) flatten(child as readonly Child[], into);
    else if (child instanceof Tag) into.push(child);
    else if (typeof child === 'number' || (typeof child === 'string' && child)) into.push(String(child));
  }
  return into;
}

function create(parent: Element, child: Tag | string): ChildNode {
  if (typeof child === 'string') return document.createTextNode('');
  const [name = ''] = child.selector.split('.');
  const isSvg = name === 'svg' || (parent.namespaceURI === SVG && parent.localName !== 'foreignObject');
  return document.createElementNS(isSvg ? SVG : HTML, name);
}

function patchChildren(parent: Element, children: readonly Child[], afterwards: (() => void)[]): void {
  const unused = new Map<string | undefined, ChildNode>();
  for (let node = parent.firstChild; node; node = node.nextSibling) unused.set(drawn.get(node)?.key, node);
  const counts = new Map<string, number>();
  const nodes = flatten(children).map((child) => {
    const kind = typeof child === 'string' ? '' : `${child.selector} ${child.attributes.key ?? ''}`;
    const count = (counts.get(kind) ?? 0) + 1;
    counts.set(kind, count);
    const key = `${count} ${kind}`;
    const node = unused.get(key) ?? create(parent, child);
    if (!unused.delete(key)) drawn.set(node, { key, attributes: {} });
    if (typeof child !== 'string') patch(node as HTMLElement, child, afterwards);
    else if (node.nodeValue !== child) node.nodeValue = child;
    return node;
  });
  for (const node of unused.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(element: HTMLElement, tag: Tag, afterwards: (() => void)[]): void {
  const { key: _, drawn: onDrawn, class: extra, ...rest } = tag.attributes;
  const classes = [...tag.selector.split('.').slice(1), extra].filter(Boolean).join(' ');
  const attributes: Attributes = { ...rest, class: classes || undefined };
  const state = drawn.get(element) ?? { attributes };
  for (const name in { ...state.attributes, ...attributes })
    if (name === 'value' || attributes[name] !== state.attributes[name]) set(element, name, attributes[name]);
  state.attributes = attributes;
  patchChildren(element, tag.children, afterwards);
  if (onDrawn) afterwards.push(() => onDrawn(element));
}

function set(element: HTMLElement, name: string, value: Attributes[string]): void {
  if (typeof value === 'function' || name.startsWith('on')) Reflect.set(element, name, value ?? null);
  // The page's policy forbids the attribute `style`, but not the property.
  else if (name === 'style') element.style.cssText = String(value ?? '');
  else if (name === 'value') {
    if (Reflect.get(element, name) !== String(value)) Reflect.set(element, name, value);
  } else if (typeof value === 'boolean' && !name.startsWith('aria-')) element.toggleAttribute(name, value);
  else if (value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}
