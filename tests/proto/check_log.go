// Checks a log with Go's own note and tlog packages. The argument is the verifier key, and standard
// input is a JSON list with one step for each tree size from 1.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type step struct {
	Note, Leaf  []byte
	Inclusion   []tlog.RecordProof // of each leaf so far
	Consistency []tlog.TreeProof   // from each size so far
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	verifier, err := note.NewVerifier(os.Args[1])
	must(err)
	var steps []step
	must(json.NewDecoder(os.Stdin).Decode(&steps))
	var trees []tlog.Tree
	proofs := 0
	for _, current := range steps {
		opened, err := note.Open(current.Note, note.VerifierList(verifier))
		must(err)
		// ParseTree knows only the origin of Go's own log.
		tree, err := tlog.ParseTree([]byte(strings.Replace(opened.Text, verifier.Name(), "go.sum database tree", 1)))
		must(err)
		trees = append(trees, tree)
		for i, earlier := range trees {
			must(tlog.CheckRecord(current.Inclusion[i], tree.N, tree.Hash, int64(i), tlog.RecordHash(steps[i].Leaf)))
			must(tlog.CheckTree(current.Consistency[i], tree.N, tree.Hash, earlier.N, earlier.Hash))
			proofs += 2
		}
	}
	fmt.Printf("%d checkpoints, %d proofs\n", len(trees), proofs)
}
