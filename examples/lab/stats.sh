# Prints a sample, its reads, those that hold a motif of the reference, and a signature for the lab's records.
sample=$1
shift
reads=$(cat "$@" | wc -l)
hits=$(awk 'NR == FNR { motifs[$0]; next } { for (m in motifs) if (index($0, m)) { n++; break } } END { print n + 0 }' \
  /reference/motifs.txt "$@")
signature=$(printf '%s %s' "$TOKEN" "$sample" | sha256sum | cut -c1-8)
printf '%s\t%d\t%d\t%s\n' "$sample" "$reads" "$hits" "$signature"
