package cli

import "github.com/spf13/cobra"

func (a *app) whyCommand() *cobra.Command { return &cobra.Command{Use: "why"} }
