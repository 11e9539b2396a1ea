/** The names that copy tools, browsers, editors and desktops give to files that are nobody's data, or not yet. */

/** Each matches just the part of a name that gives it away. */
const MARKS = [
  // Hidden: rsync, Syncthing, Samba, NFS, LibreOffice and macOS.
  /^\./,
  // Unfinished: browsers, WinSCP, rclone, Syncthing on Windows, Resilio and torrent clients.
  /(?<=\.)(tmp|part|partial|filepart|crdownload|crswap|opdownload|download|!sync|!qb|!ut)$/i,
  /(?<=\.)(aria2|lftp-pget-status)$/,
  // Microsoft Office's locks, and its drafts on macOS.
  /^~\$/,
  /(?<=\.)(laccdb|sb-[\da-f]{8}-\w{6})$/,
  // Editors.
  /~$|(?<=\.)swp$|(?<=^#.+)#$/,
  // Desktops. Samba and WSL write the colon of a Windows stream in either way.
  /^(Thumbs\.db|ehthumbs\.db|desktop\.ini|Icon\r|\.DS_Store)$/i,
  /[:\uF03A\uF022]Zone\.Identifier$/,
];

/** Archives made on macOS, the bins and indexes of Windows and of storage boxes, and `fsck`. */
const FOLDER_MARKS = [
  ...MARKS,
  /^(__MACOSX|\$RECYCLE\.BIN|System Volume Information|@eaDir|@Recycle|#recycle|#snapshot|lost\+found)$/i,
];

/** A pattern that `matches` the name takes it all the same if it spells out the mark, as `*.tmp` does. */
export function isLitter(name: string, matches = (_: string): boolean => true, marks = MARKS): boolean {
  return marks.some((mark) => mark.test(name) && matches(name.replace(mark, unmarked)));
}

export function isLitterFolder(name: string, matches?: (name: string) => boolean): boolean {
  return isLitter(name, matches, FOLDER_MARKS);
}

/** Keeps the dots inside, so that `*.*` spells nothing out. */
function unmarked(mark: string): string {
  return mark.replaceAll(/^\.$|[^.]/gs, '_');
}

/** Tells whether a file only holds the place of a download that is still going on among these names. */
export function placeholdersAmong(names: readonly string[]): (name: string, isEmpty: boolean) => boolean {
  const growing = new Set<string>();
  const reserved = new Set<string>();
  for (const name of names) {
    // aria2 and lftp write in place, beside a control file.
    const [, inPlace] = /^(.+)\.(?:aria2|lftp-pget-status)$/s.exec(name) ?? [];
    if (inPlace) growing.add(inPlace);
    // A browser makes an empty file. Firefox puts eight random characters into the name of the real one.
    const [, target] = /^(.+)\.(?:part|crdownload|crswap)$/s.exec(name) ?? [];
    if (target) reserved.add(target).add(target.replace(/\.[\w-]{8}(?=\.|$)/, ''));
  }
  return (name, isEmpty) => growing.has(name) || (isEmpty && reserved.has(name));
}
