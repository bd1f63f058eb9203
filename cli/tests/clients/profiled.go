// Writes Go's own profiles in the working directory.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var (
	lock sync.Mutex
	kept [][]byte
)

func work(done *sync.WaitGroup) {
	for round := 0; round < 20; round++ {
		lock.Lock()
		kept = append(kept, make([]byte, 1<<20))
		for began := time.Now(); time.Since(began) < 5*time.Millisecond; {
			runtime.Gosched()
		}
		lock.Unlock()
	}
	done.Done()
}

func create(name string) *os.File {
	file, err := os.Create("go." + name + ".pprof")
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	pprof.StartCPUProfile(create("cpu"))
	var done sync.WaitGroup
	done.Add(4)
	for worker := 0; worker < 4; worker++ {
		go work(&done)
	}
	done.Wait()
	pprof.StopCPUProfile()
	runtime.GC()
	for _, name := range []string{"mutex", "block", "heap", "allocs", "goroutine"} {
		pprof.Lookup(name).WriteTo(create(name), 0)
	}
}
