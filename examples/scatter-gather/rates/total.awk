# Writes the first paid order, how many there are, and their sum in cents. An unknown currency fails the chunk.
NR == FNR { cents[$1] = $2; next }
FNR > 1 && !inNote && $2 == "paid" {
  if (!($3 in cents)) { print "no rate for " $3; exit 1 }
  if (!count++) first = $1
  sum += $4 * cents[$3]
}
# A note in quotes may go on over several lines.
gsub(/"/, "") % 2 { inNote = !inNote }
END { if (count) printf "%s,%d,%d\n", first, count, sum > to }
